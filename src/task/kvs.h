/* Settling on one value among a gang's ranks, without any waiting for another. The coordinator
 * keeps the first that is offered under each key, until the gang restarts. */
#pragma once

#include <gangline/error.h>

#include <jansson.h>
#include <stdbool.h>

bool gang_kvs_is_available(void);

/* With an `offer` of NULL it only asks. The answer is new: {"value": the one that stands}, where
 * false means that the coordinator keeps no more; or if there is none yet, {"hosts": [[name,
 * address] for each rank]}. */
json_t *gang_kvs_offer(const char *key, json_t *offer, struct gang_error *error);
