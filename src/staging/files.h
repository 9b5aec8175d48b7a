/* Listing the files that a job ships. */
#pragma once

#include "base/error.h"

#include <jansson.h>

/* Adds a file, or all that are in a folder, to `files`: an object with each file's real path under
 * the name that it is shipped as. */
int gang_staging_add(json_t *files, const char *path, const char *name, struct gang_error *error);
