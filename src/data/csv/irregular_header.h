/* Two kinds of header that are not simply a row: one with no cell for the rows' names, as R's
 * write.table has it, and one in a comment, as NumPy's savetxt has it. */
#pragma once

#include "data/csv/sample.h"

/* Cuts the sample again if the table has such a header, which is then its first row, with the
 * table's shape. Returns 1 if so. `start` is where the sample was cut from. */
int gang_odd_header_find(struct gang_dataset *dataset, const struct gang_data_options *options,
                         struct gang_prefix prefix, size_t start, struct gang_csv_sample *sample,
                         struct gang_error *error);
