/* The "kubernetes" section of a job, and the pod templates in a job. */
#pragma once

#include "spec/settings.h"

extern const struct gang_field gang_kubernetes_settings[];

/* As `protect_files` in engine/type.h. */
void gang_kubernetes_protect_files(struct gang_job *job);
