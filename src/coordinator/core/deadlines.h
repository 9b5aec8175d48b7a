/* What the core does when a time-out passes: that of the run, of a phase, or of a seat. */
#pragma once

#include "coordinator/core/state.h"

/* Acts on each deadline that core->now has reached. */
void gang_deadlines_check(struct gang_core *core);
