/* Counting a table's rows and taking the statistics of its cells, for type_scan.c. The rest of
 * counting is in include/gangline/data.h. */
#pragma once

#include "data/csv/column_stats.h"
#include "data/plan.h"

struct gang_column_stats_count {
    struct gang_column_stats *column_stats; /* one for each cell, which the count fills in */
    uint64_t stream_limit;                  /* it reads no more of a stream, in decoded bytes */
    bool forgives_pieces; /* one that has bad data is left out, and the count goes on */
    uint64_t flaws;       /* how many pieces were, and how many bad rows were skipped */
};

/* Takes over the plan, each of whose spans is a piece, and returns when all have been read. */
int gang_count_stats(const struct gang_dataset *dataset, struct gang_plan plan,
                     struct gang_column_stats_count *stats, struct gang_error *error);
