#include "store/messages.h"

#define GANG_PROTOCOL gang_store_message
#define GANG_PROTOCOL_TABLE "store/messages.def"
#include "wire/protocol_define.inc"
