/* The agent: what runs in every slot, on every engine. It dials the coordinator, reports its host,
 * proves that it reaches its peers, and then runs the slot's task for each attempt. */
#pragma once

#include "wire/session.h"

#include <sys/types.h>

struct gang_agent_setup {
    const char *endpoints; /* the coordinator's, with commas between; any one will do */
    int slot;
    int64_t lost_ms, grace_ms;
    int64_t failover_ms; /* how long to wait for a new coordinator, with the task running; or 0 */
    bool local;          /* the coordinator is on this host: stay on loopback, and do not redial */
    struct gang_key secret;

    /* What an engine may add. */
    int granted_cpus;      /* of a machine that it shares out without pinning; or -1 */
    bool granted_gpus;     /* the visible ones are this slot's alone */
    bool has_own_folder;   /* the working folder is this slot's alone, and goes with it */
    int parent;            /* a process with whose death the slot ends; or -1 */
    const char *pod;       /* the one that it is in, whose limits Kubernetes enforces; or NULL */
    const char *container; /* the engine's name for the slot, where that is no pod; or NULL */
    const char *host;      /* the machine's name, where the host name is not that; or NULL */
    int port;              /* the task's, where the slot has a network of its own; or -1 */
    int64_t dial_ms;       /* for the first connection, if that is less than `lost_ms`; or 0 */
};

/* Becomes the guard, with the agent as its child, and returns the exit status of either. Each ends
 * the slot's processes if the other dies, so even SIGKILL to one leaves no orphan. */
int gang_guard_run(const struct gang_agent_setup *setup);

int gang_agent_run(const struct gang_agent_setup *setup, pid_t guard);
