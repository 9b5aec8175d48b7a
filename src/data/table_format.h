/* Telling a table that needs PyArrow from the files that C reads. */
#pragma once

#include <gangline/error.h>

/* Sets *format to "parquet", "orc" or "arrow" by the first file that a path leads to, or to NULL.
 * A Delta table is "parquet". */
GANG_API int gang_table_format_detect(const char *path, const char **format,
                                      struct gang_error *error);
