/* A run whose record is on the cluster. Its folder here is a replica, which is
 * brought up to date from the run's replication log when someone looks, and has two more files:
 *
 *     remote   where the run is; whoever updates the replica locks it
 *     played   how far the replication log has been played
 *
 * Once the run is over, the replica is like any other run's folder. */
#pragma once

#include "remote/client.h"

/* Writes `remote` from {engine, id, run, place, made_ms, start_ms}, and returns it locked. */
int gang_replica_mark(const char *folder, const json_t *facts, struct gang_error *error);

/* Makes a replica of each run that an application has recorded, and that is not here; or fails if
 * it has none. It gives the id of one, for the caller to free. */
char *gang_replica_adopt(const char *engine, const char *application, struct gang_error *error);

struct gang_sync {
    bool waits; /* for the run's end */
    bool kills, at_once;

    /* A socket, or -1. It is rung when there is news. SIGINT as a byte on it kills the run; any
     * other, or its closing, ends the syncing. */
    int bell;
};

/* Each takes a client that is closed, and starts it if it needs it; or one that is open.
 * Unless it waits, it leaves alone a replica that someone else is updating. */
int gang_replica_sync(struct gang_client *client, const char *folder, struct gang_sync sync,
                      struct gang_error *error);

/* Removes the record from the cluster. */
int gang_replica_remove_original(const char *folder, struct gang_error *error);
