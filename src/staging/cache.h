/* Artifacts, known by their content, in $GANGLINE_HOME/cache. What has not been used for 30 days is
 * removed, and all of it may be at any time that no run is going. */
#pragma once

#include "base/error.h"

#include <jansson.h>
#include <stdbool.h>

/* Gives an artifact of staging/manifest.h its "digest". That of a file which has not changed is
 * remembered.
 */
int gang_cache_digest(json_t *artifact, struct gang_error *error);

/* Makes an artifact of `files` as a .tar.gz, unless it is there. A new object, or NULL. */
json_t *gang_cache_pack(json_t *files, const char *name, bool is_archive, struct gang_error *error);

/* Makes an artifact that is a .zip or .jar into one that is a .tar.gz. */
int gang_cache_make_tar(json_t *artifact, struct gang_error *error);

/* The folder in which an archive lies unpacked. A new string, or NULL. */
char *gang_cache_unpack(json_t *artifact, struct gang_error *error);
