/* Fetching what was shipped from the provider into a task's pod. */
#pragma once

#include "base/units.h"
#include "engine/kubernetes/pod/programs.h"

/* Also enters the task's folder and sets its variables. It fills in the job's `lost` and `failover`
 * timeouts. */
int gang_pod_stage_in(const struct gang_pod_init_setup *setup, const struct gang_key *secret,
                      struct gang_timeouts *timeouts, struct gang_error *error);

/* The provider's endpoint to dial at this try, counting from 0. Each is taken in turn. */
struct gang_label gang_pod_provider_endpoint(const struct gang_pod_init_setup *setup, int tries);
