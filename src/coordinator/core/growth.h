/* Filling the seats of an elastic gang while it runs.
 *
 * Such a gang may start with only `min_replicas` of a role's tasks, and goes on when it loses some.
 * A task that it lacks is *absent*. An absent task's seat gets a slot, that slot's host is probed,
 * and the task is launched. It stays absent until it has joined the collectives; see members.h. */
#pragma once

#include "coordinator/core/state.h"

/* An agent has answered roll call, perhaps late. */
void gang_growth_note_agent(struct gang_core *core);

/* After the gang's launch: marks the tasks that were not launched with it. */
void gang_growth_begin(struct gang_core *core);

/* While the gang runs: moves absent tasks on, and says whether there was anything to do. */
bool gang_growth_step(struct gang_core *core);
