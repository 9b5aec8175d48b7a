/* From a table's cells to typed values, a column at a time. */
#pragma once

#include "data/csv/cells.h"

/* Rows that have been cut, and wait to be converted. */
struct gang_tile {
    const char *data;
    size_t valid;                  /* how many bytes of it are known to be UTF-8 */
    const struct gang_cell *cells; /* row by row */
    size_t rows;
};

/* Adds the rows to parse->rows, but for any bad ones that are skipped; or to parse->stats.
 */
int gang_tile_convert(struct gang_parse *parse, struct gang_tile tile);
