/* Finding a new dataset's columns, and its format if none was given, from the start of one file. */
#pragma once

#include "data/dataset.h"

int gang_dataset_learn(struct gang_dataset *dataset, const struct gang_data_options *options,
                       struct gang_error *error);
