/* What the kinds of operation have in common. */
#pragma once

#include <gangline/collective.h>

/* The library's own kind, which a caller cannot submit. */
#define GANG_JOIN (GANG_ALLTOALL + 1)

static inline bool gang_kind_reduces(enum gang_kind kind)
{
    return kind == GANG_ALLREDUCE || kind == GANG_REDUCESCATTER;
}

static inline bool gang_kind_splits(enum gang_kind kind)
{
    return kind == GANG_REDUCESCATTER || kind == GANG_ALLTOALL;
}

/* Its result is allocated by the library. */
static inline bool gang_kind_gathers(enum gang_kind kind)
{
    return kind == GANG_ALLGATHER || gang_kind_splits(kind);
}

/* The ranks' inputs may have different lengths. */
static inline bool gang_kind_is_uneven(enum gang_kind kind)
{
    return kind == GANG_ALLGATHER || kind == GANG_ALLTOALL;
}
