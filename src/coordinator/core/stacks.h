/* When a run seems to hang, asking its tasks for their Python stacks. */
#pragma once

#include "coordinator/core/state.h"

/* In a gang all ranks are asked, and in a sweep only the trial that is stuck. */
void gang_stacks_ask(struct gang_core *core, const struct gang_seat *stuck, bool is_ending);

void gang_stacks_note_sample(struct gang_core *core, struct gang_seat *seat,
                             const struct gang_message_sample *sample);
