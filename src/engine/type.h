/* An engine's entry in the registry. Code outside an engine's folder never tests its name: it asks
 * for a trait, or calls an operation. Any layer may include this header. The operations that start
 * slots and follow runs are in engine/engine.h. */
#pragma once

#include "base/error.h"

#include <jansson.h>
#include <stdbool.h>

struct gang_engine;
struct gang_field;
struct gang_job;

/* What the rest of Gangline must know about an engine. An ordinary cluster has none of these. */
struct gang_engine_traits {
    /* Tasks run on this machine, with the caller's folder and environment. All traffic stays on
     * loopback, and a broken connection means a dead peer. */
    bool is_local;
    bool runs_pods;       /* it honours a role's pod template */
    bool fetches_urls;    /* a job's `files` may be on a remote file system */
    bool enforces_memory; /* a task that outgrows the memory that was requested is killed */
    bool has_own_labels;  /* `labels` name the cluster's partitions, and select no other way */
    bool hides_capacity;  /* `fit` cannot tell how many tasks the cluster has room for */
    bool lacks_readers;   /* a slot gets the executable without libexec, so it cannot count */
};

/* For the doctor's advice, where users do not start a job with the `gangline` command. */
struct gang_engine_wording {
    const char *client;       /* the process that starts the job */
    const char *command;      /* the command that starts that process */
    const char *ranks_option; /* how users ask for a number of ranks */
};

struct gang_engine_type {
    const char *name; /* for `--on`, and for its section of a job file */
    struct gang_engine_traits traits;
    const struct gang_field
        *settings; /* the keys of that section, as in spec/settings.h; or NULL */

    /* Makes an engine on the user's machine, or gives NULL. */
    struct gang_engine *(*create)(struct gang_error *error);

    /* Refuses a job that could never start here, and warns of what in it will have no effect. It
     * must offer a sweep its slots, with gang_sweep_offer_slots. */
    int (*fit)(struct gang_engine *engine, struct gang_job *job, struct gang_error *error);

    const struct gang_slot_operations *slots;

    /* The rest are optional. */

    /* For an engine whose coordinator runs on the cluster. */
    const struct gang_remote_operations *remote;

    /* After `fit`, for `plan --manifests`: what the cluster would be sent, as new JSON. It gives
     * NULL if `fit` refused the job itself. */
    json_t *(*manifests)(struct gang_engine *engine);

    /* For `tune`: makes read-only whatever the engine itself would mount into a slot. */
    void (*protect_files)(struct gang_job *job);

    /* `gangline NAME ARGUMENTS...`, for programs of the engine's own. argv[0] is NAME. It returns
     * an exit status, or -1. */
    int (*run_program)(const struct gang_engine_type *type, int argc, char **argv,
                       struct gang_error *error);

    const struct gang_engine_wording *wording;
};

/* All of them, and then NULL. The first is the default. */
extern const struct gang_engine_type *const gang_engines[];

/* NULL if there is none of that name, as for a run that a newer Gangline recorded. */
const struct gang_engine_type *gang_engine_find(const char *name);

/* The engine that a job asks for. Never NULL. */
const struct gang_engine_type *gang_job_engine(const struct gang_job *job);
