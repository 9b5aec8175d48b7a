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
