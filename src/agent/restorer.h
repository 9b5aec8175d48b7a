/* Putting a task's stored files back into the working folder, before its next attempt. */
#pragma once

#include "wire/messages.h"
#include "wire/reliable_channel.h"

/* `manifest` lists the files that are now in place, and is borrowed; or it is NULL, with the reason
 * in `failure`. The callback may destroy the restorer. */
typedef void gang_restore_done(void *owner, json_t *manifest, const char *failure);

/* `earlier` is the manifest of the last task that ran in this folder, or NULL. Roll call may have
 * given the slot another task since, so those of its files that are not this task's are removed;
 * except those among the keys of `shipped`, which the task may need. */
struct gang_restorer *gang_restorer_start(struct gang_reliable_channel *connection, json_t *earlier,
                                          json_t *shipped, gang_restore_done *done, void *owner);

/* Takes "recalled" and "content". */
void gang_restorer_deliver(struct gang_restorer *restorer, const struct gang_message *message,
                           const struct gang_frame *frame);

/* It takes NULL too. */
void gang_restorer_destroy(struct gang_restorer *restorer);
