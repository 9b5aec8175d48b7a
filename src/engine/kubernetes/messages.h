/* The messages between a client, the coordinator's pod and the tasks' pods; see messages.def. */
#pragma once

#define GANG_PROTOCOL gang_pod_message
#define GANG_PROTOCOL_TABLE "engine/kubernetes/messages.def"
#include "wire/protocol_declare.inc"

#define GANG_POD_MESSAGE(name, ...) GANG_ENCODE(gang_pod_message, name, __VA_ARGS__)
