/* Stopping a run's tasks: before another attempt, or for good, with the run's verdict. */
#pragma once

#include "coordinator/core/state.h"

/* Enters GANG_STOPPING, and leaves the verdict as it is. */
void gang_stop_tasks(struct gang_core *core, bool at_once);

/* Ends the run as failed, and names this task as the cause. */
void gang_stop_run_on_failure(struct gang_core *core, const struct gang_seat *failed);

/* Ends the run with this verdict, unless it has one already. */
void gang_stop_run(struct gang_core *core, const char *state, int status, const char *format, ...)
    GANG_PRINTF(4, 5);

/* The same, for a failure whose cause has a code. */
void gang_stop_run_because(struct gang_core *core, enum gang_cause cause, int status,
                           const char *message);

void gang_stop_run_succeeded(struct gang_core *core);
