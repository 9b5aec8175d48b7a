/* Reads one Kubeflow object, with its metadata, its run policy and its replicas, into a Job. */
#pragma once

#include "formats/kubeflow/kinds.h"

int gang_kubeflow_read_object(const struct gang_element *object,
                              const struct gang_kubeflow_kind *kind);
