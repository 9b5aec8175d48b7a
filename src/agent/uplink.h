/* The agent's reliable channel to its coordinator, and the dialing that keeps it attached.
 *
 * Where a lost coordinator is replaced, an agent that has lost its own is an *orphan*. What it
 * sends then goes only into its transcript, until a new coordinator has summoned and adopted it. */
#pragma once

#include "agent/agent.h"
#include "wire/messages.h"
#include "wire/reliable_channel.h"

struct gang_uplink_handler {
    /* Once, when the first connection is made from `address`. */
    void (*connected)(void *owner, const char *address);
    void (*message)(void *owner, const struct gang_message *message,
                    const struct gang_frame *frame);
    void (*room)(void *owner);
    void (*lost)(void *owner, const char *reason);
    /* The coordinator is gone, and no request will be answered until an "adopted" has come. */
    void (*orphaned)(void *owner);
};

struct gang_uplink *gang_uplink_create(const struct gang_agent_setup *setup,
                                       const struct gang_uplink_handler *handler, void *owner);
struct gang_reliable_channel *gang_uplink_connection(const struct gang_uplink *uplink);

/* Turns to the new coordinator that has called. */
void gang_uplink_summon(struct gang_uplink *uplink, const struct gang_message_summon *summon);

void gang_uplink_destroy(struct gang_uplink *uplink);
