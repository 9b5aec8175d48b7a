/* Copying a run from its origin to an object store; see journal/object_store.h. */
#pragma once

#include "journal/record.h"
#include "journal/replay.h"

/* Takes the lock that says that copying is under way. The mirror's process inherits it. */
int gang_mirror_claim(const struct gang_record *record, struct gang_error *error);

/* Copies until the run is over, releases `claim`, and removes the origin when nobody reads it. A
 * object store is slow, so this is for a process of its own. */
void gang_mirror_run(const struct gang_record *record, int claim);

/* For a run that is over: waits until all of it is on the object store, if it is kept on one. */
int gang_mirror_await(const struct gang_run *run, struct gang_error *error);
