/* The coordinator's end of each slot: the agent's reliable channel, and the files that its task
 * fills. */
#pragma once

#include "coordinator/server/store.h"
#include "wire/messages.h"
#include "wire/reliable_channel.h"

/* Bulk data stops here. All else goes to the listener, and so to the core. */
struct gang_slots_listener {
    void (*message)(void *owner, int slot, const struct gang_message *message);
    void (*logged)(void *owner);
    void (*lost)(void *owner, int slot, const char *reason);
    void (*fault)(void *owner, int slot, const char *reason);
};

struct gang_slots_setup {
    const char *folder;       /* the run's; borrowed */
    int payload;              /* a file that tasks may fetch, or -1; borrowed */
    struct gang_store *store; /* borrowed */
    int64_t lost_ms;
    bool redials;
    const struct gang_slots_listener *listener;
    void *owner;
};

struct gang_slots *gang_slots_create(const struct gang_slots_setup *setup);
void gang_slots_destroy(struct gang_slots *slots);

/* An agent is let in only between these two. */
void gang_slots_expect(struct gang_slots *slots, int slot);
void gang_slots_forget(struct gang_slots *slots, int slot);

/* The same, for an agent of an earlier coordinator, which is lost if it does not come in time. */
void gang_slots_expect_orphan(struct gang_slots *slots, int slot);

/* Claims a channel whose first message was an agent's introduction, or sends that agent away. */
void gang_slots_admit(struct gang_slots *slots, struct gang_channel *channel,
                      const struct gang_message_agent *introduction);

/* Takes over `head`. */
void gang_slots_send(struct gang_slots *slots, int slot, json_t *head);
