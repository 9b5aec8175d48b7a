/* Converting a column of the usual integers: those of gang_integer_parse_quickly. */
#pragma once

#include "data/csv/cells.h"

/* Converts every `stride`-th cell until it has done `count` or meets one that is not such, and
 * returns how many it did. */
size_t gang_integers_parse(const char *data, const struct gang_cell *cells, size_t stride,
                           size_t count, int64_t *out);

size_t gang_integers_parse_portable(const char *data, const struct gang_cell *cells, size_t stride,
                                    size_t count, int64_t *out);
