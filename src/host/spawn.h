/* Starting another program as a child of this one. */
#pragma once

#include "base/error.h"
#include "host/cgroup.h"

#include <jansson.h>
#include <sched.h>
#include <sys/types.h>

enum {
    GANG_SPAWN_FDS = 4
};

struct gang_spawn {
    const char *program;
    const json_t *words; /* its arguments, starting with its name */
    char *const *envp;
    int fds[GANG_SPAWN_FDS];          /* become 0 to 3; -1 gives /dev/null, or for 3 nothing */
    const cpu_set_t *cpus;            /* NULL to inherit ours */
    const struct gang_cgroup *cgroup; /* NULL to stay in ours */
    int death_signal;                 /* sent to the child if we die; 0 for none */
    const char *folder;               /* NULL to stay in ours */
    bool is_batch; /* for the scheduler: a thread that wakes does not preempt another */
};

/* Starts the program in a session of its own, with default signal handling. Returns when it is
 * running, or with the reason why exec failed. The caller reaps it. */
pid_t gang_spawn(const struct gang_spawn *spawn, struct gang_error *error);

/* A status from wait(2) as a shell would give it: the exit code, or 128 plus the signal. */
int gang_exit_code(int status);

/* The file that running `name` would execute under this PATH (NULL for the usual one), which the
 * caller frees; or NULL. */
char *gang_spawn_find(const char *name, const char *path, struct gang_error *error);

/* Lets this process open as many files as the system allows. Its children get the old limit,
 * since programs that use select(2) break past 1,024. */
void gang_spawn_raise_file_limit(void);
