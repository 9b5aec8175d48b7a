/* Connecting a group's ranks, once the coordinator has said where each listens. */
#pragma once

#include "collective/group.h"

/* Fills in the shared memory segment and the TCP mesh, for the members that the group's waiter
 * lists. `network` and `local` are our listening sockets. */
int gang_group_connect(struct gang_group *group, int network, int local, struct gang_error *error);
