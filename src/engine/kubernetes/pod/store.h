/* The run's store, as the coordinator's pod and a reader see it: a folder on the run's volume, or
 * with no volume the pod's scratch folder. layout.h lists what is in it. */
#pragma once

#include "base/error.h"

#include <stdbool.h>

bool gang_pod_has_volume(void);

/* Makes the store the working folder. */
int gang_pod_enter_store(struct gang_error *error);

/* Waits until no earlier coordinator writes to the store, and returns a descriptor that keeps later
 * ones out. */
int gang_pod_lock_store(struct gang_error *error);

/* Removes what the client uploaded, which includes the values of the job's variables. */
void gang_pod_discard_upload(void);
