/* A sweep's part of the core's state: its trials, and what halving knows of them. */
#pragma once

#include "spec/sweep.h"

struct gang_trial {
    enum {
        GANG_TRIAL_QUEUED,
        GANG_TRIAL_RUNNING,
        GANG_TRIAL_FINISHED
    } state;
    int attempts;
    int place;     /* in the queue's order */
    int group;     /* an index into the queue's groups */
    int losses;    /* of the slot that it ran in */
    json_t *rungs; /* its metric at each rung that it reached, null for NaN; or NULL */

    json_t *answer; /* see asking.h; NULL until there is one, and once the trial has finished */
    int64_t first_asked, next_ask;
};

/* What the trials that reached a rung had there. */
struct gang_rung {
    double *values; /* in rising order */
    size_t count;
    int rivals; /* those, and the ones that had no number */
};

/* The trials that halving compares with each other: those of one key of `group_by`, or else all. */
struct gang_trial_group {
    int size;
    struct gang_rung *rungs;
    size_t rung_count;
    int full_length; /* the most times that a trial which succeeded has logged the metric */
};

struct gang_queue {
    struct gang_trial *trials;
    int count, queued, finished, failed;
    int *order;       /* in which they start: those with the most rows first */
    int first_queued; /* a place in that, or an earlier one */

    bool unsettled;       /* some seat may have something new to do */
    bool any_warm;        /* so the warm parent's command is sound */
    int64_t failed_slots; /* those that have ended unused, since a trial last started */
    int first_status;     /* of the first trial to fail */
    json_t *told;         /* the errors that the user has been shown, as keys */
    struct gang_trial_group *groups;
    int group_count;
    bool metric_seen; /* some trial has logged the metric for halving */

    /* For the "tally" event. A slot is held from its first trial until it is lost, or until the
     * last trial of the sweep ends. */
    int64_t busy_ms, held_ms, last_end;
    int slots_used;
};
