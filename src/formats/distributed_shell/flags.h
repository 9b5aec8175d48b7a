/* The flags of YARN's distributed shell. They go on top of a job of any format. Those that have a
 * key are applied with Gangline's own flags, and the rest by gang_shell_apply. */
#pragma once

#include "base/arguments.h"
#include "spec/job.h"

extern const struct gang_option gang_shell_options[];

bool gang_shell_has_command(const struct gang_arguments *arguments);

/* Once the job has its roles. */
int gang_shell_apply(struct gang_job *job, const struct gang_arguments *arguments,
                     struct gang_error *error);
