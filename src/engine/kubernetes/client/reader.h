/* Reaching a run's volume once the run has no coordinator. Only a pod can mount a volume, so the
 * client starts a *reader*: a pod like the coordinator's, with the client's own executable, that
 * does nothing but let our programs run in it. */
#pragma once

#include "engine/kubernetes/client/kubectl.h"

struct gang_reader {
    json_t *cluster; /* with the reader's own id; NULL until it has objects */
    struct gang_exec exec;
};

/* Starts a reader, runs the program that `words` name in it, and gives that program's "hello"; or
 * NULL. It takes over `words`. The error is GANG_ERROR_NOT_FOUND if the run or its claim is gone.
 */
json_t *gang_reader_open(struct gang_reader *reader, const json_t *cluster, json_t *words,
                         struct gang_error *error);

/* Deletes the reader. One that is not closed ends by itself. */
void gang_reader_close(struct gang_reader *reader);

#define GANG_NO_READER {.exec = GANG_NO_EXEC}
#define GANG_AUTO_READER __attribute__((cleanup(gang_reader_close)))
