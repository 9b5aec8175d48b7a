/* Finding which task's failure caused the others', and saying so. */
#pragma once

#include "coordinator/core/state.h"

void gang_blame_note_traceback(struct gang_core *core, struct gang_seat *seat);

/* Tasks that talk over sockets of their own, as under DDP, do not say whom they blame. But a task
 * that printed a traceback just before `failed` did, and is still shutting down, is a likely cause.
 * Returns that task, or NULL. */
struct gang_seat *gang_blame_find_earlier_traceback(struct gang_core *core,
                                                    const struct gang_seat *failed);

/* The task's collectives have failed because another rank has gone. */
void gang_blame_note_departure(struct gang_core *core, struct gang_seat *seat,
                               const struct gang_message_blame *message);

/* The task's collectives have failed at timeouts.stall. */
void gang_blame_note_stall(struct gang_core *core, struct gang_seat *seat, const char *text);

/* A sentence on how the task failed, for the caller to free. */
char *gang_blame_describe(const struct gang_seat *seat);
