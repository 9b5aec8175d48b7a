/* Reads TonY's keys and flags into a Job. */
#pragma once

#include "base/arguments.h"
#include "spec/job.h"

/* `path` is the XML file, or NULL. Sets *framework to a constant, such as "pytorch". */
int gang_tony_read(struct gang_job *job, const char *path, const struct gang_arguments *arguments,
                   const char **framework, struct gang_error *error);
