/* A gang's budget of restarts, and the restarts after preemptions that do not count against it. */
#pragma once

#include "coordinator/core/state.h"

bool gang_restart_can_be_free(const struct gang_core *core);

/* Whether a restart is left, beyond those that are promised to tasks. */
bool gang_restart_is_in_budget(const struct gang_core *core);

/* Whether the gang may restart after the failure of core->culprit. */
bool gang_restart_is_allowed(const struct gang_core *core);

/* Counts and records a restart, of the gang or of the failed task `alone`. That numbers the next
 * attempt, which the caller starts. */
void gang_restart_count(struct gang_core *core, const struct gang_seat *failed, bool alone);
