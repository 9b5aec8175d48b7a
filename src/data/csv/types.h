/* Deciding a table's decimal mark and its columns' types, from the statistics of each column. */
#pragma once

#include "data/csv/column_stats.h"

/* Sets the dataset's decimal mark, if that is not known. `are_numbers` says which of the `count`
 * columns may be read as numbers; if one of those has a mark that could mean two things, it fails.
 */
int gang_types_find_decimal(struct gang_dataset *dataset,
                            const struct gang_column_stats *column_stats, const bool *are_numbers,
                            size_t count, struct gang_error *error);

/* The type that changes none of the values. It warns where that may surprise. */
enum gang_column_type gang_types_choose(struct gang_dataset *dataset,
                                        const struct gang_column *column,
                                        const struct gang_column_stats *stats);

/* An option for one column, for a message, as in types={"price": "str"}. `value` is Python. */
struct gang_column_advice {
    char text[256];
};

struct gang_column_advice gang_advise_column(const char *option, const char *column,
                                             const char *value);
