#include "coordinator/core/trials.h"

#include "base/folded_json.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "coordinator/core/halving.h"
#include "coordinator/core/stacks.h"
#include "coordinator/core/stopping.h"
#include "coordinator/core/task_command.h"

enum {
    MOST_LOSSES = 3, /* after which it is likely the trial that brings its slots down */
    MOST_ERRORS_TOLD = 10,
};

struct sized_trial {
    int64_t rows, index;
};

static int largest_first(const void *left, const void *right)
{
    const struct sized_trial *a = left, *b = right;
    if (a->rows != b->rows)
        return a->rows > b->rows ? -1 : 1;
    return a->index < b->index ? -1 : 1;
}

/* A large group that started last would leave the other slots idle. */
static void put_in_order(struct gang_queue *queue, const struct gang_sweep *sweep)
{
    size_t count = (size_t)queue->count;
    GANG_AUTO_FREE struct sized_trial *sized = gang_allocate(count, sizeof *sized);
    for (size_t i = 0; i < count; i++) {
        json_auto_t *trial = sweep->group_by ? gang_json_unfold(sweep->trials, i) : NULL;
        sized[i] = (struct sized_trial){gang_json_integer(trial, "rows"), (int64_t)i};
    }
    qsort(sized, count, sizeof *sized, largest_first);
    queue->order = gang_allocate(count, sizeof *queue->order);
    for (int place = 0; place < queue->count; place++) {
        queue->order[place] = (int)sized[place].index;
        queue->trials[sized[place].index].place = place;
    }
}

struct gang_queue *gang_queue_create(const struct gang_sweep *sweep)
{
    struct gang_queue *queue = gang_allocate(1, sizeof *queue);
    queue->count = queue->queued = (int)json_array_size(sweep->trials);
    queue->trials = gang_allocate((size_t)queue->count, sizeof *queue->trials);
    queue->told = json_object();
    put_in_order(queue, sweep);
    gang_halving_create_groups(queue, sweep);
    return queue;
}

void gang_queue_destroy(struct gang_queue *queue)
{
    if (!queue)
        return;
    for (int i = 0; i < queue->count; i++) {
        json_decref(queue->trials[i].rungs);
        json_decref(queue->trials[i].answer);
    }
    free(queue->order);
    gang_halving_destroy_groups(queue);
    json_decref(queue->told);
    free(queue->trials);
    free(queue);
}

static void count_result(struct gang_queue *queue, int index, const json_t *result)
{
    queue->trials[index].state = GANG_TRIAL_FINISHED;
    json_decref(queue->trials[index].answer);
    queue->trials[index].answer = NULL;
    queue->finished++;
    if (gang_text_is(gang_json_text(result, "state"), "failed") && queue->failed++ == 0)
        queue->first_status = gang_json_int_or(result, "status", GANG_EXIT_ERROR);
}

static void keep_result(struct gang_queue *queue, int index, const json_t *result)
{
    gang_halving_restore(queue, index, json_object_get(result, "rungs"));
    queue->queued--;
    count_result(queue, index, result);
}

void gang_trials_take_over(struct gang_queue *queue, const json_t *tasks)
{
    for (int i = 0; i < queue->count; i++) {
        const json_t *task = json_array_get(tasks, (size_t)i);
        queue->trials[i].attempts = gang_json_int_or(task, "attempt", -1) + 1;
        if (gang_json_flag(task, "finished"))
            keep_result(queue, i, task);
    }
}

void gang_trials_carry_over(struct gang_core *core)
{
    const json_t *carried = core->job->sweep->carried;
    for (size_t i = 0; i < json_array_size(carried); i++) {
        json_t *result = json_array_get(carried, i);
        int index = gang_json_int_or(result, "trial", 0);
        if (core->queue->trials[index].state == GANG_TRIAL_FINISHED)
            continue;
        keep_result(core->queue, index, result);
        gang_core_record(core, json_copy(result));
    }
}

int gang_trials_next_queued(struct gang_queue *queue, int *place)
{
    for (*place = GANG_MAX(*place, queue->first_queued); *place < queue->count; ++*place) {
        if (queue->trials[queue->order[*place]].state == GANG_TRIAL_QUEUED)
            return queue->order[(*place)++];
        queue->first_queued += *place == queue->first_queued;
    }
    return -1;
}

void gang_trial_launch(struct gang_core *core, struct gang_seat *seat, int index)
{
    struct gang_trial *trial = &core->queue->trials[index];
    trial->state = GANG_TRIAL_RUNNING;
    core->queue->queued--;
    seat->sweep.trial = index;
    gang_launch_alone(core, seat, trial->attempts++);
}

void gang_trial_adopt(struct gang_core *core, struct gang_seat *seat, int trial,
                      const json_t *curve)
{
    core->queue->trials[trial].state = GANG_TRIAL_RUNNING;
    core->queue->queued--;
    seat->sweep.trial = trial;
    /* It has passed these rungs already, against the rivals that there were then. */
    for (size_t i = 0; i < json_array_size(curve); i++)
        gang_halving_prunes(core->queue, &core->job->sweep->halving, trial, ++seat->task.logs,
                            json_array_get(curve, i));
    core->queue->metric_seen = core->queue->metric_seen || seat->task.logs;
}

static void requeue(struct gang_queue *queue, int index)
{
    struct gang_trial *trial = &queue->trials[index];
    trial->state = GANG_TRIAL_QUEUED;
    gang_halving_withdraw(queue, index);
    queue->queued++;
    queue->first_queued = GANG_MIN(queue->first_queued, trial->place);
}

/* Stops a trial that is running. With no `cause` it is pruned, and otherwise it has failed. */
static void cut_short(struct gang_core *core, struct gang_seat *seat, const char *cause)
{
    if (seat->state != GANG_SEAT_BUSY || seat->task.cut_short || core->phase != GANG_RUNNING)
        return;
    seat->task.cut_short = true;
    if (cause)
        gang_set_text(&seat->task.stall, cause);
    gang_seat_stop_task(core, seat, false);
    gang_seat_set_timeout(core, seat, gang_core_stop_limit(core));
}

void gang_trial_time_out(struct gang_core *core, struct gang_seat *seat)
{
    GANG_AUTO_FREE char *cause =
        gang_format("timed out after %s", gang_duration_label(core->job->sweep->timeout).text);
    cut_short(core, seat, cause);
}

void gang_trial_sampled(struct gang_core *core, struct gang_seat *seat,
                        const struct gang_message_sample *message)
{
    gang_seat_record(core, seat, "sample", json_incref(message->json));
    gang_stacks_note_sample(core, seat, message);
    int64_t limit = core->job->timeouts.stall;
    if (!limit || seat->sweep.trial < 0 || message->idle_seconds * 1000 < (double)limit)
        return;
    GANG_AUTO_FREE char *cause =
        gang_format("stalled: it used no CPU and reported nothing for %s (timeouts.stall)",
                    gang_duration_label(limit).text);
    cut_short(core, seat, cause);
}

void gang_trial_logged(struct gang_core *core, struct gang_seat *seat,
                       const struct gang_message_metrics *message)
{
    gang_seat_record(core, seat, "metrics", json_incref(message->json));
    const struct gang_halving *rule = &core->job->sweep->halving;
    json_t *value = rule->metric ? json_object_get(message->values, rule->metric) : NULL;
    if (!value || seat->sweep.trial < 0 || seat->task.cut_short)
        return;
    core->queue->metric_seen = true;
    if (gang_halving_prunes(core->queue, rule, seat->sweep.trial, ++seat->task.logs, value))
        cut_short(core, seat, NULL);
}

void gang_trial_reported(struct gang_core *core, struct gang_seat *seat,
                         const struct gang_message_outcome *message)
{
    json_decref(seat->task.report);
    seat->task.report = json_incref(message->values);
}

static void finish(struct gang_core *core, struct gang_seat *seat, const char *state, int status,
                   const char *error)
{
    struct gang_queue *queue = core->queue;
    const struct gang_task *task = &seat->task;
    json_t *result = json_object();
    json_object_set_new(result, "trial", json_integer(seat->sweep.trial));
    json_object_set_new(result, "state", json_string(state));
    json_object_set_new(result, "status", json_integer(status));
    json_object_set_new(result, "error", gang_json_string(error));
    json_object_set_new(result, "host", gang_json_string(gang_seat_host(seat)));
    json_object_set_new(result, "seconds", json_real((double)task->took / 1000));
    if (queue->trials[seat->sweep.trial].rungs)
        json_object_set(result, "rungs", queue->trials[seat->sweep.trial].rungs);
    if (!task->cut_short || gang_text_is(state, "succeeded"))
        json_object_update_missing(result, task->report);
    if (gang_text_is(state, "succeeded"))
        gang_halving_note_success(queue, seat->sweep.trial, task->logs);
    count_result(queue, seat->sweep.trial, result);
    gang_seat_record(core, seat, "result", result);

    if (error && json_object_size(queue->told) < MOST_ERRORS_TOLD &&
        !json_object_get(queue->told, error) &&
        json_object_set(queue->told, error, json_true()) == 0)
        gang_core_note(core, "%s on %s failed: %s", gang_seat_name(seat).text, gang_seat_host(seat),
                       error);
}

static void fail(struct gang_core *core, struct gang_seat *seat, int status, const char *error)
{
    if (core->restarts_used >= core->job->restarts) {
        finish(core, seat, "failed", status, error);
        return;
    }
    core->restarts_used++;
    gang_seat_record(core, seat, "restart",
                     json_pack("{sb so}", "charged", true, "text",
                               json_sprintf("%s on %s failed: %s; running it again (%d of %d)",
                                            gang_seat_name(seat).text, gang_seat_host(seat), error,
                                            core->restarts_used, core->job->restarts)));
    requeue(core->queue, seat->sweep.trial);
}

static void fail_for_memory(struct gang_core *core, struct gang_seat *seat)
{
    const struct gang_sweep *sweep = core->job->sweep;
    const struct gang_outcome *outcome = &seat->task.outcome;
    json_auto_t *trial = gang_json_unfold(sweep->trials, (size_t)seat->sweep.trial);
    GANG_AUTO_FREE char *group = gang_sweep_describe_group(sweep, trial);
    GANG_AUTO_FREE char *error =
        gang_format("%s%s%s", outcome->cause, group ? "; " : "", group ?: "");
    fail(core, seat, outcome->status, error);
}

static void lose(struct gang_core *core, struct gang_seat *seat)
{
    const char *cause = seat->task.outcome.cause;
    if (core->phase != GANG_RUNNING)
        return;
    if (++core->queue->trials[seat->sweep.trial].losses < MOST_LOSSES) {
        gang_core_note(core, "%s on %s %s; it will run again", gang_seat_name(seat).text,
                       gang_seat_host(seat), cause);
        requeue(core->queue, seat->sweep.trial);
        return;
    }
    GANG_AUTO_FREE char *error =
        gang_format("its slot was lost %d times; the last time, it %s", MOST_LOSSES, cause);
    finish(core, seat, "failed", GANG_EXIT_ERROR, error);
}

void gang_trial_settle(struct gang_core *core, struct gang_seat *seat)
{
    const struct gang_task *task = &seat->task;
    const struct gang_outcome *outcome = &task->outcome;
    const char *raised = gang_json_text(task->report, "error");
    bool stopped = gang_text_is(outcome->state, "stopped");
    /* A function that has returned has succeeded, whatever became of its process afterwards. */
    bool succeeded = core->job->sweep->warm ? json_object_get(task->report, "value_bytes") != NULL
                                            : !stopped && outcome->exit_code == 0;
    if (task->unrecorded)
        return;
    if (gang_json_flag(task->report, "fatal"))
        gang_stop_run(core, "failed", GANG_EXIT_ERROR, "%s", raised);
    else if (succeeded)
        finish(core, seat, "succeeded", 0, NULL);
    else if (gang_text_is(outcome->state, "lost") ||
             (outcome->exit_code < 0 && core->job->sweep->warm))
        lose(core, seat);
    else if (stopped && task->stall)
        fail(core, seat, GANG_EXIT_TIMEOUT, task->stall);
    else if (stopped && task->cut_short)
        finish(core, seat, "pruned", 0, NULL);
    else if (!stopped && outcome->exit_code == 0)
        fail(core, seat, 1, "exited with code 0 before its function had returned");
    else if (!stopped && !*raised && outcome->cause_code == GANG_CAUSE_OUT_OF_MEMORY)
        fail_for_memory(core, seat);
    else if (!stopped)
        fail(core, seat, outcome->status, *raised ? raised : outcome->cause);
}
