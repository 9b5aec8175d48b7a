/* Settling on one value among a gang's ranks, without any waiting for another. The coordinator
 * keeps the first that is offered under each key, until the gang restarts. */
#pragma once

#include <gangline/error.h>

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

bool gang_kvs_is_available(void);

/* Returns a new reference to the value that stands under the key, which is `offer` if there was
 * none. JSON's false means that the coordinator keeps no more values. */
json_t *gang_kvs_offer(const char *key, json_t *offer, struct gang_error *error);

/* Sets *value to a new reference to the value that stands. If there is none yet, it sets *hosts
 * instead, to a new array with [name, address] for each rank. */
int gang_kvs_get(const char *key, json_t **value, json_t **hosts, struct gang_error *error);

/* For the Python package: offers *number, and sets it to the one that stands. Outside a job, or if
 * the coordinator keeps no more, it leaves the number alone. */
GANG_API int gang_kvs_offer_number(const char *key, int64_t *number, struct gang_error *error);
