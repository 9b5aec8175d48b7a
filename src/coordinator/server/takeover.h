/* Going on from the record that a lost coordinator has left. */
#pragma once

#include "coordinator/core/core.h"
#include "journal/record.h"
#include "journal/replay.h"

/* Reads the run, records what was lost with that coordinator, and takes the time that has gone from
 * the job's limit. *past borrows from the run, and is all zeroes if it had not begun. */
int gang_takeover(struct gang_job *job, struct gang_run *run, struct gang_record *record,
                  struct gang_past *past, struct gang_error *error);
