/* Coordinating a run that was submitted elsewhere, and recording it to a replication log. */
#pragma once

#include "engine/engine.h"

struct gang_cluster_mode {
    struct gang_job *job;
    struct gang_engine *engine; /* which this destroys */
    const char *folder; /* the run so far: begun by its client, and maybe by another coordinator */
    const char *replication_log;
    const char *payload;           /* may be NULL */
    const struct gang_key *secret; /* the same for each of the run's coordinators */
    bool syncs_log;   /* it is the copy that lasts, so each write must reach the disk */
    const char *host; /* for the record; may be NULL */
};

/* Returns as gang_server_run does, once the replication log has all that was recorded. What this
 * coordinator adds to the folder is appended to that log. */
int gang_cluster_mode_run(const struct gang_cluster_mode *mode, struct gang_error *error);
