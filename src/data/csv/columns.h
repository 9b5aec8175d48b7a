/* A table's columns: their names, which of them are read, and as what. */
#pragma once

#include "data/csv/state.h"

/* Adds the columns to a dataset whose dialect and header are known. To find their types it reads
 * through the files; see type_scan.h. `path` is the file to name in an error. */
int gang_columns_choose(struct gang_dataset *dataset, const struct gang_data_options *options,
                        const char *path, struct gang_error *error);

/* Whether the options leave it open that a quote inside quotes has Spark's backslash before it. */
static inline bool gang_may_find_escape(const struct gang_data_options *options)
{
    return !options->escape && options->quote != GANG_NO_CHARACTER;
}
