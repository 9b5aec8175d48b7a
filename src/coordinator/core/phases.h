/* The course of a run: roll call, probing, running, stopping, and then another attempt or the end.
 * Every phase has a deadline, except running when the job sets none. */
#pragma once

#include "coordinator/core/state.h"

/* Begins a gang's attempt. */
void gang_phase_roll_call(struct gang_core *core);

/* Moves on as far as the seats' states allow. */
void gang_phase_advance(struct gang_core *core);

/* Starts the running phase's counts, and launches nothing. */
void gang_phase_enter_running(struct gang_core *core);
