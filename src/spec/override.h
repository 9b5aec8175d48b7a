/* Flags on top of a job, whatever format it was read from. */
#pragma once

#include "spec/job.h"

/* Overrides a key from a flag. The keys are the job's ("restarts", "timeouts.start"), and
 * "replicas", "cpus", "memory", "gpus", "queue", "context" and "namespace"; "env" takes NAME=VALUE
 * or NAME. */
int gang_job_override(struct gang_job *job, const char *flag, const char *key, const char *value,
                      struct gang_error *error);

/* Sets a key of an engine's section. */
void gang_job_set_in_section(struct gang_job *job, const char *place, const char *engine,
                             const char *key, const char *value);

int gang_job_override_command(struct gang_job *job, char *const *words, int count,
                              struct gang_error *error);
