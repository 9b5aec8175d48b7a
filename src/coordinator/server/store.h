/* The coordinator's side of the tasks' outputs: taking their content, giving it back to a task that
 * restarts, and dropping what no task's manifest has any more. See journal/outputs.h.
 *
 * Content goes into the run's folder. If the job names a store, or if that folder does not last,
 * it is then copied to an *outer* store, and counts as stored only once it is there. */
#pragma once

#include "engine/engine.h"
#include "store/writer.h"
#include "wire/messages.h"
#include "wire/reliable_channel.h"

/* `manifests` are those of an earlier coordinator, or NULL. `fault` is told of a file that could
 * not be stored. The outer store is `writer`, which it borrows; or if that is NULL the engine's, if
 * any. */
struct gang_store *gang_store_create(struct gang_engine *engine, struct gang_store_writer *writer,
                                     const struct gang_record *record, const json_t *manifests,
                                     void (*fault)(void *owner, int slot, const char *reason),
                                     void *owner);

/* Drops all content that no manifest has. It takes NULL too. */
void gang_store_destroy(struct gang_store *store);

/* The run has succeeded, so its snapshots are of no more use. */
void gang_store_drop_snapshots(struct gang_store *store);

/* The run is ending, so no task needs the copies in its folder of what a writer has stored. */
void gang_store_drop_copies(struct gang_store *store);

/* The outer store's answer to `put`; see struct gang_engine_listener. */
void gang_store_settle(struct gang_store *store, const char *digest, const char *refusal);

/* The engine will answer no more. */
void gang_store_lose_engine(struct gang_store *store);

/* One task's dealings with the store, over its agent's connection. */
struct gang_store_session *gang_store_open(struct gang_store *store, int slot, const char *task,
                                           struct gang_reliable_channel *connection);

/* Answers one of the agent's messages about outputs. It may call `fault`, which may close the
 * session. */
void gang_store_serve(struct gang_store_session *session, const struct gang_message *message,
                      const struct gang_frame *frame);

/* It takes NULL too. */
void gang_store_close(struct gang_store_session *session);
