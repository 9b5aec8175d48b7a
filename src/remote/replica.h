/* A replica: the local folder of a run whose record is on the cluster. It is brought up to date
 * from the run's replication log when someone looks, and has two more files than other runs'
 * folders:
 *
 *     remote   where the run is; whoever updates the replica locks it
 *     played   how far the replication log has been played
 *
 * Once the run is over, the replica is like any other run's folder. */
#pragma once

#include "base/error.h"

#include <jansson.h>
#include <stdbool.h>

#define GANG_OUTPUTS_GONE_FILE                                                                     \
    "outputs-gone" /* the cluster no longer has what the replica lacks                             \
                    */
#define GANG_PLAYED_FILE "played"

/* Writes `remote`, and returns its descriptor, locked. `run` has these keys:
 *
 *     engine     the one that keeps the record
 *     id, place  job->engine_id and job->cluster
 *     run        Gangline's own id
 *     made_ms, start_ms   when it was submitted, and timeouts.start; only on the submitter's
 * machine
 */
int gang_replica_mark(const char *folder, const json_t *run, struct gang_error *error);

/* A new object with those keys. */
json_t *gang_replica_load_run(const char *folder);

/* Opens `remote` for the caller to lock. */
int gang_replica_open_lock(const char *folder, struct gang_error *error);

/* How far the log has been played: a part's number, and an offset in that part. */
struct gang_log_position {
    int part;
    int64_t offset;
};

struct gang_log_position gang_replica_load_position(const char *folder);
int gang_replica_store_position(const char *folder, struct gang_log_position position,
                                struct gang_error *error);

bool gang_replica_is_over(const char *folder);

/* A new array with the digests of the outputs whose content the replica lacks; or NULL. */
json_t *gang_replica_missing_outputs(const char *folder, struct gang_error *error);
