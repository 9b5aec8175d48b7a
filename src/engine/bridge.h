/* An engine in another process, which may be in another language. bridge_messages.def has the
 * messages. */
#pragma once

#include "engine/engine.h"

/* The `fit` and the slot operations of any type whose engines are made by gang_bridge_create. */
int gang_bridge_fit(struct gang_engine *engine, struct gang_job *job, struct gang_error *error);
extern const struct gang_slot_operations gang_bridge_slots;
extern const struct gang_store_operations gang_bridge_store;

/* The type of an engine that the caller supplies with --engine-fd. It is not in the registry. */
extern const struct gang_engine_type gang_callers_engine;

/* The other process speaks on the socket `fd`. Or, unless `to_pipe` is -1, it writes to the pipe
 * `fd` and reads that one, which it must do promptly. */
struct gang_engine *gang_bridge_create(const struct gang_engine_type *type, int fd, int to_pipe);
