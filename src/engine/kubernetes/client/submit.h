/* Handing a job to Kubernetes. */
#pragma once

#include "engine/kubernetes/client/manifest.h"
#include "journal/record.h"

/* Returns when the coordinator has the job. If it fails or is interrupted, it leaves nothing. */
int gang_kubernetes_submit(struct gang_manifest *manifest, const struct gang_record *record,
                           int payload, struct gang_error *error);
