/* Collectives among the ranks of one host, over the shared memory segment. There are at least two.
 */
#pragma once

#include "collective/group.h"
#include "collective/tensor_view.h"

/* A rank that has no use for the result passes NULL for `out`. */
int gang_within_allreduce(struct gang_group *group, const struct gang_reduction *reduction,
                          struct gang_view *in, struct gang_view *out, struct gang_error *error);

/* `data` is read on `root`, a number on this host, and written on the others. A rank that is alone
 * may call this too. */
int gang_within_broadcast(struct gang_group *group, int root, struct gang_view *data,
                          struct gang_error *error);
