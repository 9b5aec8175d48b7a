/* Reads a replica's pod template. The role keeps the template whole, for an engine that runs pods,
 * and takes from it what every engine can honour: the command, variables, image and resources. */
#pragma once

#include "formats/kubeflow/kinds.h"

int gang_kubeflow_read_template(const struct gang_element *template,
                                const struct gang_kubeflow_kind *kind, struct gang_role *role);
