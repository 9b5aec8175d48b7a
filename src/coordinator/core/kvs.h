/* The coordinator's side of task/kvs.h. */
#pragma once

#include "coordinator/core/state.h"

void gang_kvs_answer(struct gang_core *core, struct gang_seat *seat,
                     const struct gang_message_agree *message);
void gang_kvs_clear(struct gang_core *core);

/* Takes the values that a task was told by an earlier coordinator. */
void gang_kvs_restore(struct gang_core *core, json_t *agreed);
