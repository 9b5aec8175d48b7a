/* Connecting a group's ranks, once the coordinator has said where each listens. */
#pragma once

#include "collective/group.h"

/* The fields of one entry in the coordinator's list of members. */
enum {
    GANG_MEMBER_HOST,
    GANG_MEMBER_NETWORK,
    GANG_MEMBER_LOCAL
};

/* Fills in the shared memory segment and the TCP mesh. `network` and `local` are our listening
 * sockets. */
int gang_group_connect(struct gang_group *group, const json_t *answer, int network, int local,
                       struct gang_error *error);
