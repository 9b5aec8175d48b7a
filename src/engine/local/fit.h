/* What this machine can give a job. */
#pragma once

#include "spec/job.h"

int gang_local_fit(struct gang_job *job, struct gang_error *error);

/* Narrows this process, and so its agents, to the CPUs and GPUs that the job asks for, choosing
 * those that no other run has chosen. The choice is held until the process ends. */
void gang_local_reserve(const struct gang_job *job);
