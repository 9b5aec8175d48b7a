/* A sweep: what turns a job of one role into a queue of independent trials. The role's replicas are
 * then the slots, and each trial is a task of its own, rank 0 of 1. */
#pragma once

#include "spec/job.h"

enum {
    GANG_MAX_TRIALS = 100000,
    GANG_IDENTITY_VERSION = 1, /* of keys and parts; raise it when their digests change */
};

/* Successive halving. A trial reaches its rungs when it has logged the metric `after`, `after *
 * factor`, ... times, and goes on from each only if it is among the best one in `factor` there. */
struct gang_halving {
    char *metric; /* NULL for no halving */
    bool maximize;
    int factor, after;
};

struct gang_sweep {
    /* An object for each: its "params", for people; a "key" that is the same when the sweep is
     * resumed; and for a command the "words" to fill in. It may have "parts" of its own, the number
     * of its "group" with that group's "group_key", "rows" and "bytes", and "is_plain" if its
     * "params" leave nothing out. Each is folded; see base/folded_json.h. */
    json_t *trials;
    json_t *group_by; /* the kind of each column of the groups' keys, by name; or NULL */
    bool asks;        /* see coordinator/core/asking.h */
    bool warm;        /* the command is a warm parent, which forks the trials; see agent/warm.h */
    bool slots_open;  /* the engine is to choose their number */
    int64_t timeout;  /* for each trial, or 0 */
    struct gang_halving halving;
    json_t *arguments; /* as typed, to repeat when it is resumed; or NULL */
    json_t *parts;     /* what every trial depends on; see cli/identity.h */
    json_t *carried;   /* the "result" events that it takes over from an earlier run */
};

struct gang_sweep *gang_sweep_create(void);
void gang_sweep_destroy(struct gang_sweep *sweep);

/* What an engine calls, from `fit`, with the number of slots that it could fill. */
void gang_sweep_offer_slots(struct gang_job *job, int slots);

/* Reads "min:NAME" or "max:NAME". Returns the name, borrowed from `text`; or NULL. */
const char *gang_goal_parse(const char *text, bool *maximize, struct gang_error *error);

/* A new text such as `the group {"store":7} has 12 rows (1 KiB)`, or NULL for a trial of none. */
char *gang_sweep_describe_group(const struct gang_sweep *sweep, const json_t *trial);
