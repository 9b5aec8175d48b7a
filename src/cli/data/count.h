/* The parts of `gangline count`. */
#pragma once

#include "cli/command.h"

/* The ranks get the reader spec in a variable, since braces in a command's paths would be filled
 * in. */
#define GANG_COUNT_VARIABLE "GANGLINE_COUNT"

/* count_options.c. A reader spec of data/reader_spec.h, for the caller to free; or NULL. One that
 * `is_for_others` has no relative path. */
char *gang_count_make_spec(const struct gang_arguments *arguments, bool is_for_others,
                           struct gang_error *error);

/* count_options.c. The name of a --format that PyArrow reads, or NULL. It takes NULL too. */
const char *gang_count_table_format(const char *given);

/* count_job.c. It sets *result, or returns -1, or the exit status of a run that has failed and
 * said why. */
int gang_count_in_job(const struct gang_arguments *arguments, const char *spec, json_t **result,
                      struct gang_error *error);
