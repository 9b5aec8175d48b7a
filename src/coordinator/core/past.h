/* What earlier coordinators of a run have done, as far as their journal tells. The journal may lack
 * their last moments, so adoption.h checks this against what the agents say. */
#pragma once

#include "spec/job.h"

struct gang_past_seat {
    int slot;       /* its latest that had an agent, or -1 */
    json_t *agent;  /* that slot's "agent" event, or NULL */
    bool has_ended; /* that slot has */
    json_t *latest; /* the last "launch" in that slot, or NULL */
    bool is_warm;   /* in a sweep: that slot can run trials */

    /* The seat's task in the gang's current attempt, or in a sweep its latest trial. */
    json_t *launch, *exit; /* those events, or NULL */
    int exit_order;        /* among all exits */
    double started;        /* the time of its "started" event, or 0 */
    int generation, member;
    bool is_dropped;
    bool is_replaced; /* a restart of it alone was counted, and has not been launched yet */
    int64_t metrics;  /* how many such events it has */
    json_t *curve;    /* their values of the metric for halving */
    int64_t log_bytes;
};

struct gang_past {
    const struct gang_job *job;
    struct gang_past_seat *seats; /* in the order of the core's */
    int seat_count;
    json_t *seat_of; /* the number of each task's seat, by the task's name */

    int attempts, restarts_used, free_restarts, exits;
    int generation, earlier_generations;
    bool has_launched;   /* in the gang's current attempt */
    json_t *verdict;     /* that event, or NULL */
    json_t *lost_leader; /* the "exit" of member 0, while no later generation has formed */

    /* The caller sets these, and each seat's `log_bytes`. The JSON is borrowed. */
    double now;            /* by the journal's clock */
    const json_t *tasks;   /* as in the run's status */
    const json_t *outputs; /* the tasks' manifests, for the server's store */
};

void gang_past_open(struct gang_past *past, const struct gang_job *job);
void gang_past_close(struct gang_past *past);

/* Takes the journal's next event. */
void gang_past_note(struct gang_past *past, json_t *event);

/* Whether the seat has a slot whose agent may still be running. */
bool gang_past_has_agent(const struct gang_past_seat *seat);

#define GANG_AUTO_PAST __attribute__((cleanup(gang_past_close)))
