/* The messages to and from a store's helper; see messages.def. */
#pragma once

#define GANG_PROTOCOL gang_store_message
#define GANG_PROTOCOL_TABLE "store/messages.def"
#include "wire/protocol_declare.inc"

#define GANG_STORE_MESSAGE(name, ...) GANG_ENCODE(gang_store_message, name, __VA_ARGS__)
