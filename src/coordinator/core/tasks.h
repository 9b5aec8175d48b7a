/* Noting a task's end, which is the same in a gang and in a sweep. */
#pragma once

#include "coordinator/core/state.h"

void gang_task_note_exit(struct gang_core *core, struct gang_seat *seat,
                         const struct gang_message_exited *message);

/* Writes the "exit" event, with the fields of `usage` unless that is NULL. */
void gang_task_record_exit(struct gang_core *core, const struct gang_seat *seat, json_t *usage);

void gang_task_note_drained(struct gang_core *core, struct gang_seat *seat,
                            const struct gang_message_drained *message);

/* Whether its script chose to end, with a failure; and was not killed or lost. */
bool gang_task_failed_by_itself(const struct gang_seat *seat);
