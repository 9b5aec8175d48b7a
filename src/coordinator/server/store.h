/* The coordinator's side of the tasks' outputs: taking their content, giving it back to a task that
 * restarts, and dropping what no task's manifest has any more. See journal/outputs.h.
 *
 * Content goes into the run's folder. Where that folder does not last, the engine has a store too,
 * and a file counts as stored only once the engine says so. */
#pragma once

#include "engine/engine.h"
#include "wire/messages.h"
#include "wire/reliable_channel.h"

/* `manifests` are those of an earlier coordinator, or NULL. `fault` is told of a file that could
 * not be stored. */
struct gang_store *gang_store_create(struct gang_engine *engine, const struct gang_record *record,
                                     const json_t *manifests,
                                     void (*fault)(void *owner, int slot, const char *reason),
                                     void *owner);

/* Drops all content that no manifest has. It takes NULL too. */
void gang_store_destroy(struct gang_store *store);

/* The run has succeeded, so its snapshots are of no more use. */
void gang_store_drop_snapshots(struct gang_store *store);

/* The engine's answer to `put`; see struct gang_engine_listener. */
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
