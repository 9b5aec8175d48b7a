/* The table of transports. Each serves one distance, so a group may use several at once: shared
 * memory within a host, TCP between hosts, and NCCL between GPUs. */
#pragma once

#include "collective/group.h"

/* Reads GANGLINE_TRANSPORT. */
int gang_transports_choose(struct gang_transport_choice *choice, struct gang_error *error);

/* Such as "shm+tcp", or "none". The text is constant. */
const char *gang_transports_name(const struct gang_group *group);

/* Tells the coordinator which are in use, for the run's record. */
int gang_transports_report(struct gang_group *group, struct gang_error *error);

/* Tells the other ranks of a failure, and stops whatever is under way, so that no tensor is touched
 * again. It changes `failure` if that could not be done. A second call does nothing. */
void gang_transports_give_up(struct gang_group *group, struct gang_error *failure);

/* For the child of a fork, which must keep nothing open, and has none of our threads. */
void gang_transports_disown(struct gang_group *group);

void gang_transports_close(struct gang_group *group);
