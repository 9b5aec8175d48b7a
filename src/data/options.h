/* Checking the options that a dataset is opened with. */
#pragma once

#include <gangline/data.h>

int gang_data_options_check(const struct gang_data_options *options, struct gang_error *error);
