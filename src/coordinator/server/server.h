/* The coordinator: the event loop that connects the core to an engine, agents and a run's folder.
 */
#pragma once

#include "coordinator/core/core.h"
#include "engine/engine.h"
#include "journal/record.h"

struct gang_server_setup {
    const struct gang_job *job;
    struct gang_engine *engine; /* the server destroys it */
    struct gang_record *record;
    int payload; /* a file that tasks may fetch, or -1 */

    /* A socket to the client that started it, which the server closes. It sends a byte when it is
     * ready, and whenever a log has grown. The client may send the number of a signal that
     * it got. Unless `detached`, the run ends if the socket closes. */
    int client;
    bool detached;
    const char *why_client_goes;   /* if the client is not `gangline run`; or NULL */
    const struct gang_past *past;  /* may be NULL */
    const struct gang_key *secret; /* of the run, or NULL for a new one */
};

enum {
    GANG_SERVER_HANDED_OVER = 1
};

/* Returns 0 when the run has ended, or GANG_SERVER_HANDED_OVER if it has left the run to the next
 * coordinator. It fails only if it could not begin. */
int gang_server_run(const struct gang_server_setup *setup, struct gang_error *error);
