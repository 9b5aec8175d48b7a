/* Listing the files in the working folder that may be a task's outputs. */
#pragma once

#include "base/units.h"

#include <jansson.h>
#include <sys/stat.h>

/* A text that changes whenever the file does. */
struct gang_label gang_file_stamp(const struct stat *facts);

/* A new object, with the stamp of each file and link under its path. `patterns` are the job's
 * `outputs`, or NULL for the default. It follows no link, and stays off other file systems.
 * `home` is the task's HOME, if that is not ours. What cannot be looked into is listed like a file,
 * so that the attempt to store it fails. `snapshots` is the task's folder for those, or NULL; the
 * files in it are listed whatever the patterns say. */
json_t *gang_outputs_scan(const json_t *patterns, const char *home, const char *snapshots);

/* A new object, whose keys are the stamps of the files that this process's descendants have open
 * for writing. */
json_t *gang_outputs_find_open(void);
