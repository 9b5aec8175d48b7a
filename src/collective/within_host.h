/* Collectives among the ranks of one host, over the shared memory segment. There are at least two.
 */
#pragma once

#include "collective/group.h"
#include "collective/tensor_view.h"

#include <sys/uio.h>

/* A rank that has no use for the result passes NULL for `out`. */
int gang_within_allreduce(struct gang_group *group, const struct gang_reduction *reduction,
                          struct gang_view *in, struct gang_view *out, struct gang_error *error);

/* In these two, `blocks` has what this rank gives to each rank of the host, itself included.
 * `longest` is the size of the longest block that any of them gives to another. */
int gang_within_reducescatter(struct gang_group *group, const struct gang_reduction *reduction,
                              const struct iovec *blocks, size_t longest, char *out,
                              struct gang_error *error);

/* `places` has the room for what comes from each. A rank that is alone may call it too. */
int gang_within_alltoall(struct gang_group *group, const struct iovec *blocks, size_t longest,
                         const struct iovec *places, struct gang_error *error);

/* Rank r's block of `data` runs from offsets[r] to offsets[r + 1]. Each rank has its own, and gets
 * those of the host's other ranks. A rank that is alone may call it too. */
int gang_within_allgather(struct gang_group *group, char *data, const size_t *offsets,
                          struct gang_error *error);

/* Of the `from->size` bytes that `root` reads, each rank writes those from `offset` on to `to`, as
 * many as that holds. A rank that is alone may call it too. */
int gang_within_send(struct gang_group *group, int root, struct gang_view *from, size_t offset,
                     struct gang_view *to, struct gang_error *error);

/* `data` is read on `root`, a number on this host, and written on the others. A rank that is alone
 * may call this too. */
int gang_within_broadcast(struct gang_group *group, int root, struct gang_view *data,
                          struct gang_error *error);
