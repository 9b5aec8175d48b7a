/* The reduce-scatter and the all-to-all across all hosts. */
#pragma once

#include "collective/match.h"

/* Whether it fails or not, the caller frees what it has put in `operation->gathered`. */
int gang_scatter_execute(struct gang_group *group, const struct gang_match *match,
                         const struct gang_operation *operation, struct gang_error *error);
