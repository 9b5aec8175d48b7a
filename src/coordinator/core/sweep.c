#include "coordinator/core/sweep.h"

#include "base/json.h"
#include "base/memory.h"
#include "coordinator/core/asking.h"
#include "coordinator/core/assign.h"
#include "coordinator/core/queue.h"
#include "coordinator/core/stopping.h"
#include "coordinator/core/task_command.h"
#include "coordinator/core/tasks.h"
#include "coordinator/core/trials.h"

/* The sweep stops asking for slots after three have got no agent. Slots that had an agent count for
 * less, since one machine's loss takes many at once: three for each seat may go. */
static bool has_too_many_failed_slots(const struct gang_core *core)
{
    return core->queue->failed_slots >= 3LL * core->seat_count;
}

void gang_sweep_begin(struct gang_core *core)
{
    core->phase = GANG_RUNNING;
    core->size = 1;
    if (core->job->timeouts.run)
        core->run_deadline = core->now + core->job->timeouts.run;
    gang_core_record(core, json_pack("{ss si}", "event", "attempt", "attempt", 0));
    gang_trials_carry_over(core);
    core->queue->unsettled = true;
}

void gang_sweep_welcome(struct gang_core *core, struct gang_seat *seat)
{
    struct gang_error error;
    if (gang_assign_sweep_seat(core, seat, &error) < 0)
        gang_stop_run(core, "failed", GANG_EXIT_ERROR, "%s", error.text);
    seat->sweep.warm = !core->job->sweep->warm;
    core->queue->unsettled = true;
}

static void add_held_time(struct gang_queue *queue, struct gang_seat *seat, int64_t end)
{
    if (seat->sweep.since)
        queue->held_ms += GANG_MAX(end - seat->sweep.since, 0);
    seat->sweep.since = 0;
}

void gang_sweep_started(struct gang_core *core, struct gang_seat *seat,
                        const struct gang_message_started *message)
{
    gang_seat_record(core, seat, "started", json_incref(message->json));
    if (seat->sweep.trial < 0)
        return;
    if (core->queue->failed_slots > 0)
        core->queue->unsettled = true;
    core->queue->failed_slots = 0;
    if (!seat->sweep.used)
        core->queue->slots_used++;
    seat->sweep.used = true;
    if (!seat->sweep.since)
        seat->sweep.since = core->now;
    seat->task.started = core->now;
    gang_seat_set_timeout(core, seat, core->job->sweep->timeout);
}

static void stop_clock(struct gang_core *core, struct gang_seat *seat)
{
    if (!seat->task.started)
        return;
    seat->task.took = core->now - seat->task.started;
    seat->task.started = 0;
    core->queue->busy_ms += seat->task.took;
    core->queue->last_end = core->now;
}

void gang_sweep_exited(struct gang_core *core, struct gang_seat *seat,
                       const struct gang_message_exited *message)
{
    gang_task_note_exit(core, seat, message);
    stop_clock(core, seat);
    gang_seat_set_timeout(core, seat, gang_core_stop_limit(core) + core->job->timeouts.lost);
}

/* Gives up a slot that can run no trial, and the sweep too if none can. */
static void discard(struct gang_core *core, struct gang_seat *seat)
{
    if (seat->state != GANG_SEAT_VACATING)
        gang_seat_vacate(core, seat);
    gang_seat_set_timeout(core, seat, GANG_TIMEOUT_MS);
    if (!seat->sweep.since)
        core->queue->failed_slots += seat->agent ? 1 : core->seat_count;
    add_held_time(core->queue, seat, core->now);
    if (!has_too_many_failed_slots(core) || core->phase != GANG_RUNNING)
        return;
    GANG_EACH_SEAT(core, other)
        if (other->state == GANG_SEAT_BUSY || other->sweep.since)
            return;
    const struct gang_outcome *outcome = &seat->task.outcome;
    GANG_AUTO_FREE char *message =
        gang_format("no slot can run a trial; the last one%s%s %s", seat->agent ? ", on " : "",
                    seat->agent ? gang_seat_host(seat) : "", outcome->cause);
    gang_stop_run_because(core, outcome->cause_code, GANG_EXIT_ERROR, message);
}

static void settle_warm_parent(struct gang_core *core, struct gang_seat *seat)
{
    int code = seat->task.outcome.exit_code;
    const char *reported = gang_json_text(seat->task.report, "error");
    if (code == 0)
        seat->sweep.warm = core->queue->any_warm = true;
    else if (core->phase != GANG_RUNNING)
        return;
    else if (core->queue->any_warm || code > GANG_EXIT_SIGNAL)
        discard(core, seat);
    else if (*reported)
        gang_stop_run(core, "failed", GANG_EXIT_ERROR, "%s", reported);
    else
        gang_stop_run_on_failure(core, seat);
}

void gang_sweep_drained(struct gang_core *core, struct gang_seat *seat,
                        const struct gang_message_drained *message)
{
    gang_task_note_drained(core, seat, message);
    gang_seat_set_timeout(core, seat, 0);
    core->queue->unsettled = true;
    if (seat->sweep.trial < 0) {
        settle_warm_parent(core, seat);
        return;
    }
    gang_trial_settle(core, seat);
    seat->sweep.trial = -1;
    if (seat->task.outcome.exit_code < 0 && core->job->sweep->warm) /* its parent cannot fork */
        discard(core, seat);
}

void gang_sweep_lose(struct gang_core *core, struct gang_seat *seat)
{
    stop_clock(core, seat);
    json_object_clear(seat->task.report); /* its value may be cut short */
    if (seat->sweep.trial >= 0)
        gang_trial_settle(core, seat);
    seat->sweep.trial = -1;
    discard(core, seat);
    core->queue->unsettled = true;
}

/* Earlier seats wait for the trials before `*place` in the queue. */
static void give_work(struct gang_core *core, struct gang_seat *seat, int *place)
{
    if (core->queue->queued == 0) {
        gang_seat_release(core, seat);
        gang_seat_set_timeout(core, seat, GANG_TIMEOUT_MS);
        return;
    }
    if (seat->sweep.warm) {
        int trial = gang_trials_next_queued(core->queue, place);
        if (trial < 0 || !gang_asking_is_settled(core, seat, trial))
            return;
        gang_trial_launch(core, seat, trial);
    } else {
        gang_launch_alone(core, seat, 0);
    }
    gang_seat_set_timeout(core, seat, core->job->timeouts.start);
}

/* A sweep that has no slot at all is under the start time-out. */
static void watch_for_slots(struct gang_core *core)
{
    if (core->counts[GANG_SEAT_IDLE] + core->counts[GANG_SEAT_BUSY] +
            core->counts[GANG_SEAT_DRAINING] >
        0) {
        core->phase_deadline = core->reminder = 0;
    } else if (!core->phase_deadline) {
        core->phase_deadline = core->now + core->job->timeouts.start;
        core->reminder = core->now + GANG_WAITING_NOTE_MS;
    }
}

static bool wants_another_slot(const struct gang_core *core)
{
    if (core->counts[GANG_SEAT_REQUESTED] >= core->queue->queued)
        return false;
    return !has_too_many_failed_slots(core) || core->counts[GANG_SEAT_BUSY] == 0;
}

bool gang_sweep_step(struct gang_core *core)
{
    struct gang_queue *queue = core->queue;
    if (queue->finished == queue->count) {
        if (queue->failed)
            gang_stop_run(core, "failed", queue->first_status, "%d of %s failed", queue->failed,
                          gang_count_label(queue->count, "trial").text);
        else
            gang_stop_run(core, "succeeded", 0, "%s", "");
        return true;
    }
    if (!queue->unsettled)
        return false;
    queue->unsettled = false;
    int place = 0;
    GANG_EACH_SEAT(core, seat)
        if (seat->state == GANG_SEAT_IDLE && core->phase == GANG_RUNNING)
            give_work(core, seat, &place);
    if (core->phase != GANG_RUNNING)
        return true;
    GANG_EACH_SEAT(core, seat) {
        if (queue->queued == 0 &&
            (seat->state == GANG_SEAT_REQUESTED || seat->state == GANG_SEAT_IDLE))
            give_work(core, seat, &place);
        if (seat->state != GANG_SEAT_EMPTY || !wants_another_slot(core))
            continue;
        add_held_time(queue, seat, core->now);
        seat->sweep =
            (struct gang_sweep_seat){.trial = -1, .position = -1, .used = seat->sweep.used};
        gang_seat_request(core, seat);
    }
    watch_for_slots(core);
    return false;
}

void gang_sweep_tally(struct gang_core *core)
{
    struct gang_queue *queue = core->queue;
    const char *metric = core->job->sweep->halving.metric;
    if (metric && !queue->metric_seen && queue->slots_used && queue->finished == queue->count)
        gang_core_note(core, "halving stopped no trial, since none logged \"%s\" with gangline.log",
                       metric);
    GANG_EACH_SEAT(core, seat)
        add_held_time(queue, seat, queue->last_end);
    json_t *busy = json_null();
    if (queue->held_ms)
        busy = json_real((double)queue->busy_ms / (double)queue->held_ms);
    gang_core_record(
        core, json_pack("{ss si so}", "event", "tally", "slots", queue->slots_used, "busy", busy));
}
