/* The flags of TonY's submitter and of YARN's distributed shell. Those that have a key are applied
 * as our own are. */
#pragma once

#include "base/arguments.h"
#include "spec/job.h"

extern const struct gang_option gang_tony_options[], gang_shell_options[];

/* The TonY flags that were given, as gang_tony_read takes them; a new array. */
json_t *gang_tony_flags(const struct gang_arguments *arguments);

bool gang_shell_has_command(const struct gang_arguments *arguments);

/* Once the job has its roles. */
int gang_shell_apply(struct gang_job *job, const struct gang_arguments *arguments,
                     struct gang_error *error);
