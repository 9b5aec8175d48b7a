/* Finds tony.xml. TonY takes it from Java's class path, which a command line for Gangline lacks, so
 * we look in the folders that TonY's users put there. */
#pragma once

#include "spec/job.h"

/* `sources` is -src_dir, or NULL. It sets *path, which the caller frees, to NULL if there is no
 * file; and fails if there are several to choose from. */
int gang_tony_find(struct gang_job *job, const char *sources, char **path,
                   struct gang_error *error);
