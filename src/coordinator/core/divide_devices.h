/* Dividing one pool of CPUs, or of GPUs, among the tasks that can all use it. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

struct gang_claim {
    double cpus;   /* asked for, or 0 */
    int gpus;      /* asked for, or -1 */
    bool ranked;   /* not a service */
    bool observer; /* gets CPUs of its own only by asking */

    /* The results. The arrays are the caller's, and NULL for a task that is left the whole pool. */
    json_t *own_cpus;
    json_t *own_gpus;
    int threads;
};

/* `nodes` is as from gang_host_cpus, and `quota` is the cgroup's, or 0. */
void gang_share_cpus(const json_t *nodes, double quota, struct gang_claim *claims, int count);

/* False if the pool has fewer than are asked for. */
bool gang_share_gpus(const json_t *gpus, struct gang_claim *claims, int count);
