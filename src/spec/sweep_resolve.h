/* Checking that a job can be a sweep, and giving it a sweep's defaults. */
#pragma once

#include "spec/sweep.h"

/* Once the trials are there and the job's roles are resolved. */
int gang_sweep_resolve(struct gang_job *job, struct gang_error *error);
