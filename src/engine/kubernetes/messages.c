#include "engine/kubernetes/messages.h"

#define GANG_PROTOCOL gang_pod_message
#define GANG_PROTOCOL_TABLE "engine/kubernetes/messages.def"
#include "wire/protocol_define.inc"
