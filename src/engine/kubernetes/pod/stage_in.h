/* Making a task's container ready: what was shipped, and the variables that lead to it. */
#pragma once

#include "engine/kubernetes/pod/programs.h"

/* Gives the job's timeouts.lost, or -1. */
int64_t gang_pod_stage_in(const struct gang_pod_init_setup *setup, const struct gang_key *secret,
                          struct gang_error *error);
