/* Counting records while a format takes statistics of them. The rest of counting is in
 * include/gangline/data.h. */
#pragma once

#include "data/plan.h"

/* What the statistics are is the format's business. Its `parse` adds to those of one piece, which
 * start as `size` zeroes. */
struct gang_count_stats {
    void *totals; /* which the count fills in */
    size_t size;
    void (*merge)(void *totals, const void *piece, size_t size);

    uint64_t stream_limit; /* it reads no more of a stream, in decoded bytes */
    bool forgives_pieces;  /* one that has bad data is left out, and the count goes on */
    uint64_t flaws;        /* how many pieces were, and how many bad rows were skipped */
};

/* Takes over the plan, each of whose spans is a piece, and returns when all have been read. */
int gang_count_with_stats(const struct gang_dataset *dataset, struct gang_plan plan,
                          struct gang_count_stats *stats, struct gang_error *error);
