/* The processes that a client forks for a run. Each leaves the terminal, and may outlive it. */
#pragma once

#include "coordinator/server/server.h"

/* Returns once the coordinator is ready. If it is not, it has said why. *line is the other end of
 * setup->client, for the caller to close. */
pid_t gang_background_coordinate(struct gang_server_setup *setup, int *line,
                                 struct gang_error *error);

/* Copies the run to its object store; see journal/mirror.h. */
int gang_background_mirror(const struct gang_server_setup *setup, struct gang_error *error);

/* Writes the run to a replication log as it grows; see journal/replication_log.h. */
pid_t gang_background_replication_log(const struct gang_record *record, int replication_log,
                                      struct gang_error *error);
