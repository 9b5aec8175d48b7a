/* What a front end needs to follow a gang whose members change. These are exported for our own
 * Python package, and may change. */
#pragma once

#include <gangline/collective.h>

/* The "members" message that formed the communicator, as JSON; or NULL for a job of one rank. */
GANG_API const char *gang_roster(const struct gang_comm *comm);

/* Whether an absent task waits to join. Only rank 0 is told. It does not block. */
GANG_API bool gang_has_newcomer(struct gang_comm *comm);
