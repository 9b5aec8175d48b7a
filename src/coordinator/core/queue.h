/* A sweep's part of the core's state. There is no roll call: each seat takes the next trial as soon
 * as it can, and a seat whose slot is lost asks for another while the rest go on. */
#pragma once

#include "coordinator/core/state.h"
#include "spec/sweep.h"

struct gang_trial {
    enum {
        GANG_TRIAL_QUEUED,
        GANG_TRIAL_RUNNING,
        GANG_TRIAL_FINISHED
    } state;
    int attempts;
    int group;     /* an index into the queue's groups */
    int losses;    /* of the slot that it ran in */
    json_t *rungs; /* its metric at each rung that it reached, null for NaN; or NULL */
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
    int first_queued; /* or an earlier one */

    bool unsettled;   /* some seat may have something new to do */
    bool any_warm;    /* so the warm parent's command is sound */
    int64_t barren;   /* counts the slots that ran no trial and have ended since one last started */
    int first_status; /* of the first trial to fail */
    json_t *told;     /* the errors that the user has been shown, as keys */
    struct gang_trial_group *groups;
    int group_count;
    bool metric_seen; /* some trial has logged the metric for halving */

    /* For the closing line. A slot counts from its first trial until it is lost, or the last ends.
     */
    int64_t busy_ms, held_ms, last_end;
    int slots_used;
};

/* sweep.c: the seats. The handlers stand in for those of a gang. */
void gang_sweep_begin(struct gang_core *core);
bool gang_sweep_step(struct gang_core *core);
void gang_sweep_tick(struct gang_core *core);
void gang_sweep_tally(struct gang_core *core);
void gang_sweep_welcome(struct gang_core *core, struct gang_seat *seat);
void gang_sweep_started(struct gang_core *core, struct gang_seat *seat,
                        const struct gang_message_started *message);
void gang_sweep_exited(struct gang_core *core, struct gang_seat *seat,
                       const struct gang_message_exited *message);
void gang_sweep_drained(struct gang_core *core, struct gang_seat *seat,
                        const struct gang_message_drained *message);
void gang_sweep_lose(struct gang_core *core, struct gang_seat *seat);

/* trials.c: the queue, and what becomes of a trial. */
struct gang_queue *gang_queue_create(const struct gang_sweep *sweep);
void gang_queue_destroy(struct gang_queue *queue);
void gang_trials_take_over(struct gang_queue *queue, const json_t *tasks);
void gang_trials_carry_over(struct gang_core *core);
void gang_trial_launch_next(struct gang_core *core, struct gang_seat *seat);
void gang_trial_logged(struct gang_core *core, struct gang_seat *seat,
                       const struct gang_message_metrics *message);
void gang_trial_sampled(struct gang_core *core, struct gang_seat *seat,
                        const struct gang_message_sample *message);
void gang_trial_reported(struct gang_core *core, struct gang_seat *seat,
                         const struct gang_message_outcome *message);
void gang_trial_time_out(struct gang_core *core, struct gang_seat *seat);
void gang_trial_settle(struct gang_core *core, struct gang_seat *seat);

/* halving.c. `prunes` takes the `count`th value that a trial has logged, and says whether it should
 * stop. `restore` gives a trial the rungs of an earlier run, and `withdraw` takes all of its own.
 */
bool gang_halving_prunes(struct gang_queue *queue, const struct gang_halving *rule, int trial,
                         int count, json_t *value);
void gang_halving_restore(struct gang_queue *queue, int trial, const json_t *rungs);
void gang_halving_withdraw(struct gang_queue *queue, int trial);
void gang_halving_note_success(struct gang_queue *queue, int trial, int count);
void gang_halving_create_groups(struct gang_queue *queue, const struct gang_sweep *sweep);
void gang_halving_destroy_groups(struct gang_queue *queue);
