/* Why a run's pods are not running, from what the cluster says of them. */
#pragma once

#include "base/error.h"

#include <jansson.h>

/* Looks at the cluster, and gives a new array of messages of the type "trouble", or NULL:
 *
 *     text       the cluster's reason, and a fix
 *     key        the same for troubles that need be told only once
 *     pod        the one that it concerns, if any
 *     is_fatal   waiting will not help; or has not, for as long as such a thing may take
 *     has_ended  its task's container has
 *     is_eviction, others_fit   the latter if it finds no room, and another task's pod has
 *
 * `cluster` has the run's "id" too, and "waits". `seen` remembers when each trouble first showed.
 */
json_t *gang_kubernetes_diagnose(const json_t *cluster, json_t *seen, struct gang_error *error);
