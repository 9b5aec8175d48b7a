/* Fills in the job's templates of variables for one task. spec/env_template.h lists the facts. */
#pragma once

#include "coordinator/core/state.h"

/* Adds the variables to `env`. `cluster` is the value of {cluster}, in pieces for the agent to
 * join, or JSON's null. */
void gang_env_templates_fill(json_t *env, const struct gang_core *core,
                             const struct gang_seat *seat, json_t *cluster);
