/* Taking over the agents and the running tasks of a coordinator that was lost.
 *
 * The server summons each agent that the journal names. An agent answers with "orphan": which task
 * it runs, and what that task has told a coordinator and still means. Until every agent has
 * answered or is known to be lost, the core only collects. Then it restores its state from the
 * journal, tells the agents that they are "adopted", and goes through what has happened meanwhile
 * as ordinary events.
 *
 * An agent whose task is not the journal's loses its slot. If the tasks are the journal's but their
 * state is in doubt, the gang restarts. Neither counts against "restarts". */
#pragma once

#include "coordinator/core/state.h"

/* Sets core->adoption. It borrows the past for the core's life. */
void gang_adoption_begin(struct gang_core *core, const struct gang_past *past);

/* While core->adoption is set, every event goes here. */
void gang_adoption_take(struct gang_core *core, const struct gang_event *event);

/* Once all agents are accounted for: gives the next event to apply, which is borrowed until the
 * next call. After the last one it clears core->adoption. */
bool gang_adoption_next(struct gang_core *core, struct gang_event *event);

void gang_adoption_destroy(struct gang_core *core);
