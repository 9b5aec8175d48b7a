/* Choosing the volume that holds a run's record and outputs. */
#pragma once

#include "engine/kubernetes/client/manifest.h"

/* Sets the manifest's `claim`: to the one that the job's `store` names, or else to a new one, if
 * the namespace would grant that. With neither, it warns of what is at stake. */
int gang_kubernetes_choose_volume(struct gang_manifest *manifest, struct gang_job *job,
                                  const json_t *cluster, struct gang_error *error);

/* Whether the run at this place has a volume. One from an earlier release has none. */
bool gang_kubernetes_has_volume(const json_t *cluster);
