/* The Kubernetes engine on the user's machine, where it says what fits and hands the job over. The
 * rest of the contract is kept in the coordinator's pod, by engine/kubernetes/pod/provider.c. */
#pragma once

#include "engine/engine.h"

struct gang_engine *gang_kubernetes_engine_create(void);

/* After `fit`: a new List; or NULL if it was the job that failed there, and not the cluster. */
json_t *gang_kubernetes_manifests(struct gang_engine *engine);
