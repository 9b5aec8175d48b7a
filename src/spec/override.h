/* Flags on top of a job, whatever format it was read from. */
#pragma once

#include "spec/job.h"

/* Overrides a key from a flag. The keys are the job's ("restarts", "timeouts.start"), and
 * "replicas", "cpus", "memory", "gpus", and an engine's settings; "env" takes NAME=VALUE or NAME.
 */
int gang_job_override(struct gang_job *job, const char *flag, const char *key, const char *value,
                      struct gang_error *error);

int gang_job_override_command(struct gang_job *job, char *const *words, int count,
                              struct gang_error *error);
