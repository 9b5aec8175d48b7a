/* Which parts of which files are a shard's. Every shard works this out alone, and alike. */
#pragma once

#include "data/plan.h"

int gang_shard_plan(struct gang_plan *plan, const struct gang_dataset *dataset,
                    const struct gang_shard *shard, struct gang_error *error);
