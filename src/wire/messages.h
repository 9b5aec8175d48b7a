/* The messages between a task, its agent, the coordinator and `kill`. wire/messages.def lists them,
 * and wire/protocol.h says what is made from that list. */
#pragma once

/* How an agent starts a task; see agent/warm.h. */
enum gang_start_way {
    GANG_START_SPAWN,
    GANG_START_WARM_PARENT,
    GANG_START_FORK, /* from the warm parent */
};

/* The positions in an entry of the list of members. An entry is an array, and not an object,
 * because every rank is sent every rank's. */
enum {
    GANG_MEMBER_HOST,    /* an integer */
    GANG_MEMBER_NETWORK, /* these two are from the rank's "join" */
    GANG_MEMBER_LOCAL,
};

enum {
    GANG_FILES_PER_MESSAGE = 500 /* of a manifest, which then fits a frame whatever their names */
};

#define GANG_PROTOCOL gang_message
#define GANG_PROTOCOL_TABLE "wire/messages.def"
#include "wire/protocol_declare.inc"

/* A new head, as in GANG_MESSAGE(stop, .grace_ms = 0). */
#define GANG_MESSAGE(name, ...) GANG_ENCODE(gang_message, name, __VA_ARGS__)

/* A new entry for the list of members, or NULL if memory has run out. */
json_t *gang_member_entry(int host, const char *network, const char *local);
