/* Fetching a run's outputs from its coordinator's pod, through a relay that has sent its last part
 * of the replication log. The content goes into the replica in `folder`. */
#pragma once

#include "engine/kubernetes/client/kubectl.h"

int gang_kubernetes_receive_outputs(struct gang_exec *relay, const char *folder,
                                    const json_t *digests, struct gang_error *error);

/* The same for all that the replica lacks, once the run is over. */
int gang_kubernetes_receive_all_outputs(struct gang_exec *relay, const char *folder,
                                        struct gang_error *error);

/* Opens a relay of its own for them: in the coordinator's pod, or else in a reader. If the run is
 * over and has no volume, it takes all, and lets the pod end. */
int gang_kubernetes_fetch_outputs(const json_t *cluster, const char *folder, const json_t *digests,
                                  struct gang_error *error);
