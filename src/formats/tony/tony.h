/* TonY's job: its file, and its submitter's flags. */
#pragma once

#include "spec/job.h"

/* `path` may be NULL. `flags` is an array of [name, value], with no dashes, in the order typed. */
int gang_tony_read(struct gang_job *job, const char *path, const json_t *flags,
                   struct gang_error *error);

/* Looks for the file when none is named. `sources` is -src_dir, or NULL. It sets *path, which the
 * caller frees, to NULL if there is none; and fails if there are several to choose from. */
int gang_tony_find(struct gang_job *job, const char *sources, char **path,
                   struct gang_error *error);

/* Whether a job file is XML, by its name or its first character. */
bool gang_tony_is_file(const char *path);
