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
     * of its "group", and "is_plain" if its "params" leave nothing out. */
    json_t *trials;
    bool warm;       /* the command is a warm parent, which forks the trials; see agent/warm.h */
    bool slots_open; /* the engine is to choose their number */
    int64_t timeout; /* for each trial, or 0 */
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

/* Turns each trial into its text, which takes far less memory. After this only their number and
 * gang_sweep_trial, whose result the caller releases, may be used. */
void gang_sweep_compact(struct gang_sweep *sweep);
json_t *gang_sweep_trial(const struct gang_sweep *sweep, int index);
