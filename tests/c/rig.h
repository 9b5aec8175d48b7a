/* Drives the coordinator's core by hand: no sockets, no processes, and a clock that we move. */
#pragma once

#include "coordinator/core/core.h"
#include "journal/replay.h"

/* An action of the core's that concerns a slot. */
struct rig_order {
    struct gang_action action;
    struct gang_message message; /* action.body, decoded */
    bool is_taken;
};

struct rig {
    struct gang_job *job;
    struct gang_core *core;
    int64_t now;
    json_t *journal;
    struct rig_order *orders; /* oldest first */
    size_t order_count;
    bool finished;
    size_t lasting;         /* how much of the journal this core has found, and so cannot lose */
    struct gang_past *past; /* after a failover, or NULL */
    struct gang_run *run;   /* which that borrows from */
};

void rig_open(struct rig *rig, const char *job_file);
void rig_open_sweep(struct rig *rig, const char *job_file, struct gang_sweep *sweep, int trials);
void rig_close(struct rig *rig);

/* The run that the journal so far tells of, for the caller to close. */
struct gang_run *rig_replay(const struct rig *rig);

/* Replaces the core with one that has only the journal, less its last `lost_events`. The old core's
 * orders go. The new one has begun, and waits for its agents' "orphan" messages. */
void rig_fail_over(struct rig *rig, size_t lost_events);

void rig_handle(struct rig *rig, struct gang_event event);
void rig_say(struct rig *rig, int slot, json_t *head); /* takes it over */
void rig_hello(struct rig *rig, int slot, const char *host);
void rig_exited(struct rig *rig, int slot, int code, bool stopped);
void rig_drained(struct rig *rig, int slot);
void rig_end_slot(struct rig *rig, int slot, bool preempted);

/* Moves the clock to the core's deadline. False if it has none. */
bool rig_tick(struct rig *rig);

/* Takes the oldest message of a type for a slot, and lends it until the next event; or is NULL. */
const struct gang_message *rig_take(struct rig *rig, enum gang_message_type type, int slot);

/* Takes the oldest action of a kind for a slot. False if there is none. */
bool rig_took(struct rig *rig, unsigned kind, int slot);

/* The newest event of a kind, borrowed; or NULL. */
const json_t *rig_last(const struct rig *rig, const char *kind);

void rig_finish_task(struct rig *rig, int slot, int code, bool stopped);

/* Lets every deadline pass, and returns the "end" event. */
const json_t *rig_run_down(struct rig *rig);

#define RIG(name) __attribute__((cleanup(rig_close))) struct rig name
