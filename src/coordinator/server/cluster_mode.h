/* Coordinating a run that was submitted elsewhere, and recording it to a replication log. */
#pragma once

#include "engine/engine.h"

struct gang_cluster_mode {
    struct gang_job *job;
    struct gang_engine *engine; /* which this destroys */
    const char *folder; /* the run so far: begun by its client, and maybe by another coordinator */
    const char *replication_log;
    const char *payload; /* may be NULL */
    bool replicates_all; /* and not only what it adds to the folder */
    const char *host;    /* for the record; may be NULL */
};

/* Returns when the run has ended, and the replication log is whole. */
int gang_cluster_mode_run(const struct gang_cluster_mode *mode, struct gang_error *error);
