/* Drives the coordinator's core by hand: no sockets, no processes, and a clock that we move. */
#pragma once

#include "coordinator/core/core.h"

struct rig {
    struct gang_job *job;
    struct gang_core *core;
    int64_t now;
    json_t *journal;
    json_t *orders; /* the other actions, oldest first, each with a "type" and a "slot" */
    bool finished;
};

void rig_open(struct rig *rig, const char *job_file);
void rig_open_sweep(struct rig *rig, const char *job_file, struct gang_sweep *sweep, int trials);
void rig_close(struct rig *rig);

void rig_handle(struct rig *rig, struct gang_event event);
void rig_say(struct rig *rig, int slot, json_t *message); /* takes it over */
void rig_hello(struct rig *rig, int slot, const char *host);
void rig_exited(struct rig *rig, int slot, int code, bool stopped);
void rig_drained(struct rig *rig, int slot);
void rig_end_slot(struct rig *rig, int slot, bool preempted);

/* Moves the clock to the core's deadline. False if it has none. */
bool rig_tick(struct rig *rig);

/* Removes and returns the oldest order of a type for a slot, or NULL. */
json_t *rig_take(struct rig *rig, const char *type, int slot);

/* The newest event of a kind, borrowed; or NULL. */
const json_t *rig_last(const struct rig *rig, const char *kind);

bool rig_took(struct rig *rig, const char *type, int slot);
void rig_finish_task(struct rig *rig, int slot, int code, bool stopped);

/* Lets every deadline pass, and returns the "end" event. */
const json_t *rig_run_down(struct rig *rig);

#define RIG(name) __attribute__((cleanup(rig_close))) struct rig name
