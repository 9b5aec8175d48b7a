/* Finding the scripts in this folder that a command names, and the modules that they import. */
#pragma once

#include "base/error.h"

#include <jansson.h>

/* What ends a word of a command, or of a shell's script. */
#define GANG_WORD_ENDS " \t\r\n'\";|&<>()`"

/* Adds them to `files`, as in staging/manifest.h. */
int gang_scripts_add(json_t *files, const json_t *command, struct gang_error *error);

/* The same, for knowing what a command runs and not for shipping it. This also finds programs in
 * other languages, those outside this folder, and modules on `python_path` (which may be NULL).
 * A script that the command names, and that is not there, gets null. */
int gang_scripts_find(json_t *files, const json_t *command, const char *python_path,
                      struct gang_error *error);

/* A path with no "." and no doubled slashes, as a new string; NULL if it leads out of this folder.
 */
char *gang_scripts_inner_name(const char *path);
