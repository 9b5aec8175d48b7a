/* Opening a dataset: finding its files, and learning their format and columns. */
#pragma once

#include "data/dataset.h"

/* As gang_dataset_open, for the product's own callers. */
struct gang_dataset *gang_dataset_open_for(const struct gang_data_options *options,
                                           struct gang_purpose purpose, struct gang_error *error);
