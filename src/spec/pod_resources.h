/* The resources of a container in a pod template, with quantities such as 500m and 4Gi. */
#pragma once

#include "spec/job.h"

#define GANG_GPU_RESOURCE "nvidia.com/gpu"

/* Sets a role's CPUs to a container's request, and its memory and GPUs to the limit; or each to the
 * other, where only that is given. The error starts with the key below "resources". */
int gang_pod_read_resources(const json_t *container, struct gang_role *role,
                            struct gang_error *error);
