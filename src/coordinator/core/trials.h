/* The queue of trials, and what becomes of each. A trial is finished by its one "result" event. */
#pragma once

#include "coordinator/core/queue.h"
#include "coordinator/core/state.h"

struct gang_queue *gang_queue_create(const struct gang_sweep *sweep);
void gang_queue_destroy(struct gang_queue *queue);

/* Keeps the results of an earlier coordinator of this run. `tasks` is as in the run's status. */
void gang_trials_take_over(struct gang_queue *queue, const json_t *tasks);

/* Records the results of the run that this one resumes. */
void gang_trials_carry_over(struct gang_core *core);

/* The first trial that waits at `*place` in the queue or later, or -1. It moves `*place` past that.
 */
int gang_trials_next_queued(struct gang_queue *queue, int *place);

void gang_trial_launch(struct gang_core *core, struct gang_seat *seat, int index);
void gang_trial_time_out(struct gang_core *core, struct gang_seat *seat);
void gang_trial_sampled(struct gang_core *core, struct gang_seat *seat,
                        const struct gang_message_sample *message);
void gang_trial_logged(struct gang_core *core, struct gang_seat *seat,
                       const struct gang_message_metrics *message);
void gang_trial_reported(struct gang_core *core, struct gang_seat *seat,
                         const struct gang_message_outcome *message);

/* The seat's trial has ended: records its result, or queues it again. */
void gang_trial_settle(struct gang_core *core, struct gang_seat *seat);

/* Seats a trial that an earlier coordinator launched. `curve` is what it has logged for halving. */
void gang_trial_adopt(struct gang_core *core, struct gang_seat *seat, int trial,
                      const json_t *curve);
