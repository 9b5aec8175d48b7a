/* What a task's exit, stall or loss means for its gang: to go on without the task, to restart it
 * alone, or to stop all tasks. sweep.h is the counterpart for a sweep. */
#pragma once

#include "coordinator/core/state.h"

void gang_supervisor_exited(struct gang_core *core, struct gang_seat *seat,
                            const struct gang_message_exited *message);
void gang_supervisor_drained(struct gang_core *core, struct gang_seat *seat,
                             const struct gang_message_drained *message);
void gang_supervisor_sampled(struct gang_core *core, struct gang_seat *seat,
                             const struct gang_message_sample *message);

void gang_supervisor_note_standing(struct gang_core *core, struct gang_seat *seat,
                                   const struct gang_message_standing *message);

/* An absent task will not come. The gang goes on if enough are left, and otherwise fails. */
void gang_supervisor_do_without(struct gang_core *core, struct gang_seat *seat);

/* The seat's agent is lost. `was_needed` says that the gang had more for the seat to do. */
void gang_supervisor_lost(struct gang_core *core, struct gang_seat *seat, bool was_launched,
                          bool was_needed);

/* The gang stops waiting for a task that has not done its work. */
void gang_supervisor_mark_dropped(struct gang_core *core, struct gang_seat *seat);
