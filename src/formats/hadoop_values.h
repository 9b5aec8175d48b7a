/* Lists and variables as Hadoop's programs write them, for TonY and the distributed shell. */
#pragma once

#include "spec/job.h"

/* The key of an option whose values go to gang_hadoop_set_variable. */
#define GANG_HADOOP_ENV_KEY "shell_env"

/* The items of a list with commas, trimmed, as a new array. `list` may be NULL. */
json_t *gang_hadoop_split(const char *list);

/* Sets a variable from NAME=VALUE, or to "" from a bare NAME. The variable by which YARN chooses a
 * Docker image sets the job's image instead. Messages start with `place`. */
int gang_hadoop_set_variable(struct gang_job *job, const char *place, const char *assignment,
                             struct gang_error *error);
