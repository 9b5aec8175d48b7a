/* What the commands do with a run's `store`, through a helper. These block. `folder` is the run's.
 */
#pragma once

#include "base/error.h"

#include <jansson.h>

/* The store that the run named, as a new string; or NULL. It has its credentials only on the
 * machine that started the run. */
char *gang_store_of_run(const char *folder);

/* Makes the run's place in the store, which shows that it can be written. */
int gang_store_prepare(const char *url, const char *run, const char *folder,
                       struct gang_error *error);

/* Copies the content with these digests into the run's folder. */
int gang_store_fetch(const char *url, const char *run, const char *folder, const json_t *digests,
                     struct gang_error *error);

int gang_store_remove_run(const char *url, const char *run, struct gang_error *error);
