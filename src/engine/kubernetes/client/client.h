/* Finding, following, killing and removing a run that is on Kubernetes. */
#pragma once

#include "base/buffer.h"

#include <jansson.h>

/* Obeys the orders of remote/client.h on standard input, until that closes. */
int gang_kubernetes_client_run(void);

/* Deletes all of a run's objects. */
int gang_kubernetes_remove(const json_t *cluster, struct gang_error *error);

/* follow.c. It gives the answer, or NULL. */
json_t *gang_kubernetes_follow(const json_t *order, struct gang_buffer *orders,
                               struct gang_error *error);
