/* `gangline doctor --on`: a job whose tasks are probes, and what is made of their reports. */
#pragma once

#include "base/cause.h"
#include "task/agent_channel.h"

/* In a slot. A new object of what its host has: CPUs, GPUs, and Python with its libraries. */
json_t *gang_cluster_check_host(void);

/* In a slot, one of the ring that `endpoints` lists. For a second it sends to the next, and
 * measures what comes from the one before; but not within one host. It adds the result to `report`.
 */
int gang_cluster_check_bandwidth(const struct gang_agent_channel *link, int port,
                                 const json_t *endpoints, json_t *report, struct gang_error *error);

/* On the client, from the run's final status. A new object with hosts, links and findings. */
json_t *gang_cluster_check_judge(const json_t *status, enum gang_cause cause);
void gang_cluster_check_print(const json_t *check);
