/* Choosing which files in the working folder are to be stored next. */
#pragma once

#include "base/error.h"

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    GANG_MOST_OUTPUTS = 10000 /* of one task */
};

#define GANG_MOST_OUTPUT_BYTES ((int64_t)32 << 30)

/* Adds to the array `changed` the paths whose stamps in the scan `now` are not those in `seen`.
 *
 * `manifest` has what is stored already. If the two together would pass a limit, it adds only what
 * fits, and fails with an error that names the rest. Files near the top and small files come first,
 * since the model is seldom deep inside a data set. */
int gang_outputs_find_changes(const json_t *now, const json_t *seen, const json_t *manifest,
                              json_t *changed, struct gang_error *error);
