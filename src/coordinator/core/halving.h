/* Successive halving, in its asynchronous form: a trial is judged when it reaches a rung, against
 * those of its group that have reached it so far. So no slot waits, at the price of sparing the
 * first few. */
#pragma once

#include "coordinator/core/queue.h"

void gang_halving_create_groups(struct gang_queue *queue, const struct gang_sweep *sweep);
void gang_halving_destroy_groups(struct gang_queue *queue);

/* `count` is how many times the trial logged the metric. */
void gang_halving_note_success(struct gang_queue *queue, int trial, int count);

/* Gives a trial the rungs that it reached in an earlier run. */
void gang_halving_restore(struct gang_queue *queue, int trial, const json_t *rungs);

/* Takes a trial's values off its rungs, so that it can run again. */
void gang_halving_withdraw(struct gang_queue *queue, int trial);

/* Takes the `count`th value that a trial has logged, and says whether the trial should stop. */
bool gang_halving_prunes(struct gang_queue *queue, const struct gang_halving *rule, int trial,
                         int count, json_t *value);
