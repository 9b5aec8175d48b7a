/* The columns that Spark and Hive keep in the names of folders, as in sales/year=2026/part-0.csv.
 *
 * They are those of the folders below the one that was named. If several paths were, it is the
 * deepest folder that holds them all. A file that lacks one of these folders has no value there. */
#pragma once

#include "data/csv/cells.h"

#include <jansson.h>

/* Fills in the dataset's partitions, and appends the new columns' names to `names`. A column that
 * the files themselves have is not added. `first_path` is the first that the user gave. */
int gang_partitions_find(struct gang_dataset *dataset, const char *first_path, json_t *names,
                         struct gang_error *error);

/* A folder's numbers are written in the one way, whatever the files' are. */
static inline struct gang_notation gang_partitions_notation(const struct gang_dataset *dataset)
{
    struct gang_notation notation = gang_csv(dataset)->notation;
    notation.decimal = '.';
    notation.thousands = 0;
    return notation;
}
