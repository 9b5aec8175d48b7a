/* The calls of NCCL that make up an operation. */
#pragma once

#include "collective/match.h"

/* For the kinds whose result we allocate. */
struct gang_gathering {
    uint64_t *table; /* for an all-to-all, the elements from each rank to each: [to][from] */
    size_t count;    /* of the result's elements */
    char *result;
};

/* Fills in the batch, whose `calls` are then the caller's to free, even after a failure. */
int gang_nccl_plan(const struct gang_group *group, const struct gang_match *match,
                   const struct gang_operation *operation, const struct gang_gathering *gathering,
                   struct gang_nccl_batch *batch, struct gang_error *error);
