/* Reading through a table when it is opened, so that its types do not rest on its first rows.
 *
 * Up to 256 MiB of files are read whole. Of more, it reads samples from all over them, and
 * convert.c refuses any value that a type found from those would change. Every rank of a job scans
 * alone, so the outcome depends on nothing but the files and the options. */
#pragma once

#include "data/csv/column_stats.h"

/* Fills in the statistics of each of the table's cells. If the rows can be cut only with Spark's
 * escape character, and `may_find_escape`, it gives the dialect that. */
int gang_type_scan(struct gang_dataset *dataset, bool may_find_escape,
                   struct gang_column_stats *column_stats, struct gang_error *error);
