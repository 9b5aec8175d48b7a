/* Collectives among the hosts' leaders, over the TCP mesh. There are at least two. */
#pragma once

#include "collective/group.h"

/* `out` may be `in`. */
int gang_between_allreduce(struct gang_group *group, const struct gang_reduction *reduction,
                           const char *in, char *out, size_t size, struct gang_error *error);

int gang_between_broadcast(struct gang_group *group, int root_host, char *data, size_t size,
                           struct gang_error *error);

/* Rank r's block of `data` runs from offsets[r] to offsets[r + 1]. Our own host's are there. */
int gang_between_allgather(struct gang_group *group, char *data, const size_t *offsets,
                           struct gang_error *error);

/* The blocks of `in` are laid out in the same way. Those of our own host's ranks end up in `out`,
 * reduced; the rest of `out` is used meanwhile. It may be `in`. */
int gang_between_reducescatter(struct gang_group *group, const struct gang_reduction *reduction,
                               const char *in, char *out, const size_t *offsets,
                               struct gang_error *error);

/* Every host sends the content of the fusion buffer to the host that is `distance` further round
 * the ring, and gets another's in its place. `sizes` has the bytes that each host sends. */
int gang_between_shift(struct gang_group *group, int distance, const size_t *sizes,
                       struct gang_error *error);
