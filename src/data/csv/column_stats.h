/* Counting what a column's cells look like. Its type, the decimal mark and the header are all
 * decided from these counts. */
#pragma once

#include "data/csv/sample.h"

/* The numbers that have one decimal mark, "." or ",". */
struct gang_marked_numbers {
    size_t count;
    size_t sure; /* those in which it cannot mark thousands, as it could in "1,234" */
    struct gang_label example;
};

/* All zeroes is one of no cells. Each cell is of one of the kinds on the first three lines. */
struct gang_column_stats {
    size_t missing, nans, integers, booleans, texts;
    size_t unmarked_floats; /* such as 1e5 and inf */
    struct gang_marked_numbers points, commas;

    size_t negative, padded; /* among the integers; see gang_cell_is_padded */
    size_t past_int64, huge; /* those that only a uint64 holds, and that not even it does */
    size_t long_integers;    /* see gang_cell_is_long_integer */
    size_t dressed; /* texts that are numbers with thousands marks, or a percent or dollar sign */
    struct gang_label example; /* of a text */
};

/* Adds `count` cells, each `stride` cells after the last. */
void gang_column_stats_add(struct gang_column_stats *stats, const struct gang_notation *notation,
                           const char *data, const struct gang_cell *cells, size_t stride,
                           size_t count);

/* Counts one column, from row `first` to before `end`, in the rows that have the table's shape. */
struct gang_column_stats gang_column_stats_take(const struct gang_notation *notation,
                                                const struct gang_csv_sample *sample, size_t column,
                                                size_t first, size_t end);

void gang_column_stats_merge(struct gang_column_stats *stats, const struct gang_column_stats *more);

/* Once the decimal mark is known, the numbers with the other one are texts. */
void gang_column_stats_settle(struct gang_column_stats *stats, int decimal);

static inline size_t gang_column_stats_floats(const struct gang_column_stats *stats)
{
    return stats->unmarked_floats + stats->points.count + stats->commas.count;
}

static inline size_t gang_column_stats_numbers(const struct gang_column_stats *stats)
{
    return stats->integers + gang_column_stats_floats(stats);
}

/* Whether it is one of numbers or of booleans, with at most a few other values. */
bool gang_column_stats_is_mostly_numeric(const struct gang_column_stats *stats);
