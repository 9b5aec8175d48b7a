/* Counting what a column's cells look like. Its type, the decimal mark and the header are all
 * decided from these counts. */
#pragma once

#include "data/sheet.h"

/* The numbers that have one decimal mark, "." or ",". */
struct gang_marked_numbers {
    size_t count;
    size_t sure; /* those in which it cannot mark thousands, as it could in "1,234" */
    struct gang_label example;
};

/* All zeroes is one of no cells. Each cell is of one of the kinds on the first three lines. */
struct gang_census {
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
void gang_census_add(struct gang_census *census, const struct gang_notation *notation,
                     const char *data, const struct gang_cell *cells, size_t stride, size_t count);

/* Counts one column, from row `first` to before `end`, in the rows that have the table's shape. */
struct gang_census gang_census_take(const struct gang_notation *notation,
                                    const struct gang_sheet *sheet, size_t column, size_t first,
                                    size_t end);

void gang_census_merge(struct gang_census *census, const struct gang_census *more);

/* Once the decimal mark is known, the numbers with the other one are texts. */
void gang_census_settle(struct gang_census *census, int decimal);

static inline size_t gang_census_floats(const struct gang_census *census)
{
    return census->unmarked_floats + census->points.count + census->commas.count;
}

static inline size_t gang_census_numbers(const struct gang_census *census)
{
    return census->integers + gang_census_floats(census);
}

/* Whether it is one of numbers or of booleans, with at most a few other values. */
bool gang_census_is_mostly_numeric(const struct gang_census *census);
