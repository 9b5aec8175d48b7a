/* Waiting for a Job's one pod to start, and running one of our programs in it. */
#pragma once

#include "engine/kubernetes/client/kubectl.h"

struct gang_pod_wait {
    const json_t *cluster; /* whose "id" is in the pod's label */
    const char *what;      /* the pod, for messages */
    int64_t timeout_ms;
    const char *claim;   /* one that was made together with the pod, or NULL */
    const json_t *words; /* as for gang_exec_open */

    /* Each may be NULL, and ends the wait by failing. */
    int (*check)(struct gang_error *error);                               /* before each try */
    int (*found)(void *owner, const char *pod, struct gang_error *error); /* once it exists */
    void *owner;
};

/* Gives the program's "hello", or NULL. A pod that cannot start fails with the cluster's reason. */
json_t *gang_kubernetes_await_pod(const struct gang_pod_wait *wait, struct gang_exec *exec,
                                  struct gang_error *error);
