/* Where a table starts in its file, whether it has a header, and what its columns are. */
#pragma once

#include "data/csv/sample.h"

/* As struct gang_format has them. */
int gang_layout_learn(struct gang_dataset *dataset, const struct gang_data_options *options,
                      struct gang_prefix prefix, struct gang_error *error);
int gang_layout_find_start(const struct gang_dataset *dataset, struct gang_prefix prefix,
                           size_t *start, struct gang_error *error);
