/* A slot's warm parent: a process that has done a function's slow imports, and forks each trial.
 *
 * It starts as an ordinary task, with a socket on descriptor 3, and writes a byte there when it is
 * ready. From then on it is no task's. For each trial the agent sends a line of JSON with the two
 * output pipes, and gets back the pid of an orphan. The agent has adopted that, so a trial is its
 * child like any other task. The other end is python/gangline/_worker/warm_parent.py. */
#pragma once

#include "base/error.h"
#include "host/cgroup.h"

#include <jansson.h>

struct gang_warm {
    int line;                 /* -1 unless there is a parent that is ready */
    struct gang_watch *watch; /* while one is starting */
    void (*ready)(void *owner);
    void *owner;
};

/* Returns the parent's end of the socket, which the caller closes. */
int gang_warm_open(struct gang_warm *warm, void (*ready)(void *owner), void *owner,
                   struct gang_error *error);
void gang_warm_stop_waiting(struct gang_warm *warm);

/* `env` has the variables to set, with null for those to remove. */
pid_t gang_warm_fork(struct gang_warm *warm, json_t *env, const char *task_server,
                     const int outputs[2], const struct gang_cgroup *cgroup,
                     struct gang_error *error);
