/* Going on from the record that a lost coordinator has left. */
#pragma once

#include "coordinator/core/past.h"
#include "journal/replay.h"

/* Reads the run into *past, which then borrows from the run, and takes the time that has gone from
 * the job's limit. past->attempts is 0 if no coordinator had begun the run. */
void gang_takeover(struct gang_job *job, struct gang_run *run, struct gang_past *past);

/* A new array of the slots that may still be running, as the engine's `take_over` wants it. */
json_t *gang_takeover_list_slots(const struct gang_past *past);
