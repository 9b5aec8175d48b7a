/* Kubeflow's jobs, such as TFJob and PyTorchJob, read as their operator reads them. */
#pragma once

#include "formats/format.h"

extern const struct gang_format gang_kubeflow_format;
