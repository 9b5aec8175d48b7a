/* The errors of a pass. Those of a parse are declared in dataset.h. */
#pragma once

#include "data/source.h"

/* Puts the file, and the line or the offset, in front of a GANG_ERROR_DATA. Returns -1. */
int gang_parse_error_locate(const struct gang_dataset *dataset, size_t file, uint64_t offset,
                            struct gang_error *error);

int gang_parse_error_wrong_guess(const struct gang_dataset *dataset, size_t file, uint64_t offset,
                                 struct gang_error *error);
