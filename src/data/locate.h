/* Saying where in a file an error lies. */
#pragma once

#include "data/dataset.h"

/* Puts the file, and the line or the offset, in front of a GANG_ERROR_DATA. Returns -1. */
int gang_locate_error(const struct gang_dataset *dataset, size_t file, uint64_t offset,
                      struct gang_error *error);

int gang_fail_wrong_guess(const struct gang_dataset *dataset, size_t file, uint64_t offset,
                          struct gang_error *error);
