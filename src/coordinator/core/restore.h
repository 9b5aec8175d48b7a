/* Putting the core into the state that its past describes, as if every agent were still there.
 *
 * A task whose exit is recorded is restored as running, unless it has been dropped or replaced.
 * adoption.c then tells the core of that exit again, and the usual rules draw its consequences. */
#pragma once

#include "coordinator/core/state.h"

/* Gives the seats their slots and agents. */
void gang_restore_slots(struct gang_core *core, const struct gang_past *past);

/* Gives the seats their tasks. It returns false if a gang lacks a task that it cannot do without.
 */
bool gang_restore_tasks(struct gang_core *core, const struct gang_past *past);

/* Goes on from there: with the verdict, with roll call, or with filling and freeing seats. */
void gang_restore_course(struct gang_core *core, const struct gang_past *past);
