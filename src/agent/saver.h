/* Keeping what a task writes in its working folder, where that folder goes with the slot.
 *
 * Every few seconds a *pass* looks for files that have changed and are closed, uploads them, and
 * then commits them to the journal together. The last pass comes when the task's processes have
 * gone, and takes every file as it is. */
#pragma once

#include "wire/messages.h"
#include "wire/reliable_channel.h"

/* Takes the folder as it is now for the task's starting point. `manifest` has the task's stored
 * files, and is kept up to date; see journal/outputs.h.
 */
struct gang_saver *gang_saver_start(struct gang_reliable_channel *connection,
                                    const struct gang_message_start *order, json_t *manifest);

/* Makes the last pass, and then calls `done`, which may be before this returns. A file that cannot
 * be kept is reported to the coordinator first. */
void gang_saver_finish(struct gang_saver *saver, void (*done)(void *owner), void *owner);

/* Takes "wanted", "stored" and "committed". */
void gang_saver_deliver(struct gang_saver *saver, const struct gang_message *message);

/* Each takes NULL too. The first is for when the connection has room again. */
void gang_saver_resume(struct gang_saver *saver);
void gang_saver_destroy(struct gang_saver *saver);

/* The coordinator is gone. This drops the pass that is under way, and starts no other. */
void gang_saver_suspend(struct gang_saver *saver);

/* Asks a new coordinator what it has of the task's files, and then stores whatever differs. */
void gang_saver_reconcile(struct gang_saver *saver);
