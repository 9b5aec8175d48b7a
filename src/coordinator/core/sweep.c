/* A sweep's seats: keeping each filled and at work for as long as trials wait. */
#include "coordinator/core/queue.h"

#include "base/json.h"
#include "base/memory.h"

/* Slots are given up after three have got no agent; or, since one machine's loss takes many at
 * once, after three for each seat have gone with theirs. */
static bool is_barren(const struct gang_core *core)
{
    return core->queue->barren >= 3LL * core->seat_count;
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
        gang_phase_conclude(core, "failed", GANG_EXIT_ERROR, "%s", error.text);
    seat->shift.warm = !core->job->sweep->warm;
    core->queue->unsettled = true;
}

static void close_account(struct gang_queue *queue, struct gang_seat *seat, int64_t end)
{
    if (seat->shift.since)
        queue->held_ms += GANG_MAX(end - seat->shift.since, 0);
    seat->shift.since = 0;
}

void gang_sweep_started(struct gang_core *core, struct gang_seat *seat,
                        const struct gang_message_started *message)
{
    gang_seat_record(core, seat, "started", json_incref(message->json));
    if (seat->shift.trial < 0)
        return;
    core->queue->unsettled = core->queue->unsettled || core->queue->barren > 0;
    core->queue->barren = 0;
    core->queue->slots_used += !seat->shift.used;
    seat->shift.used = true;
    seat->shift.since = seat->shift.since ? seat->shift.since : core->now;
    seat->task.started = core->now;
    gang_seat_allow(core, seat, core->job->sweep->timeout);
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
    gang_seat_allow(core, seat, GANG_STOP_MS + core->job->timeouts.lost);
}

/* Gives up a slot that can run no trial, and the sweep too if none can. */
static void discard(struct gang_core *core, struct gang_seat *seat)
{
    if (seat->state != GANG_SEAT_VACATING)
        gang_seat_vacate(core, seat);
    gang_seat_allow(core, seat, GANG_TIMEOUT_MS);
    if (!seat->shift.since)
        core->queue->barren += seat->agent ? 1 : core->seat_count;
    close_account(core->queue, seat, core->now);
    if (!is_barren(core) || core->phase != GANG_RUNNING)
        return;
    GANG_EACH_SEAT(core, other)
        if (other->state == GANG_SEAT_BUSY || other->shift.since)
            return;
    gang_phase_conclude(core, "failed", GANG_EXIT_ERROR,
                        "no slot can run a trial; the last one%s%s %s", seat->agent ? ", on " : "",
                        seat->agent ? gang_seat_host(seat) : "", seat->task.outcome.cause);
}

static void settle_warm_parent(struct gang_core *core, struct gang_seat *seat)
{
    int code = seat->task.outcome.exit_code;
    const char *reported = gang_json_text(seat->task.report, "error");
    if (code == 0)
        seat->shift.warm = core->queue->any_warm = true;
    else if (core->phase != GANG_RUNNING)
        return;
    else if (core->queue->any_warm || code > GANG_EXIT_SIGNAL)
        discard(core, seat);
    else if (*reported)
        gang_phase_conclude(core, "failed", GANG_EXIT_ERROR, "%s", reported);
    else
        gang_phase_fail_on(core, seat);
}

void gang_sweep_drained(struct gang_core *core, struct gang_seat *seat,
                        const struct gang_message_drained *message)
{
    gang_task_note_drained(core, seat, message);
    gang_seat_allow(core, seat, 0);
    core->queue->unsettled = true;
    if (seat->shift.trial < 0) {
        settle_warm_parent(core, seat);
        return;
    }
    gang_trial_settle(core, seat);
    seat->shift.trial = -1;
    if (seat->task.outcome.exit_code < 0 && core->job->sweep->warm) /* its parent cannot fork */
        discard(core, seat);
}

void gang_sweep_lose(struct gang_core *core, struct gang_seat *seat)
{
    stop_clock(core, seat);
    json_object_clear(seat->task.report); /* its value may be cut short */
    if (seat->shift.trial >= 0)
        gang_trial_settle(core, seat);
    seat->shift.trial = -1;
    discard(core, seat);
    core->queue->unsettled = true;
}

static void employ(struct gang_core *core, struct gang_seat *seat)
{
    if (core->queue->queued == 0) {
        gang_seat_release(core, seat);
        gang_seat_allow(core, seat, GANG_TIMEOUT_MS);
        return;
    }
    if (seat->shift.warm)
        gang_trial_launch_next(core, seat);
    else
        gang_launch_alone(core, seat, 0);
    gang_seat_allow(core, seat, core->job->timeouts.start);
}

/* A sweep that has no slot at all is under the start time-out. */
static void watch_for_slots(struct gang_core *core)
{
    if (core->counts[GANG_SEAT_BUSY] + core->counts[GANG_SEAT_DRAINING] > 0) {
        core->phase_deadline = core->reminder = 0;
    } else if (!core->phase_deadline) {
        core->phase_deadline = core->now + core->job->timeouts.start;
        core->reminder = core->now + GANG_WAITING_NOTE_MS;
    }
}

bool gang_sweep_step(struct gang_core *core)
{
    struct gang_queue *queue = core->queue;
    if (queue->finished == queue->count) {
        GANG_AUTO_FREE char *failures = gang_format("%d of %s failed", queue->failed,
                                                    gang_count_label(queue->count, "trial").text);
        gang_phase_conclude(core, queue->failed ? "failed" : "succeeded", queue->first_status, "%s",
                            queue->failed ? failures : "");
        return true;
    }
    if (!queue->unsettled)
        return false;
    queue->unsettled = false;
    GANG_EACH_SEAT(core, seat)
        if (seat->state == GANG_SEAT_IDLE)
            employ(core, seat);
    GANG_EACH_SEAT(core, seat) {
        if (seat->state == GANG_SEAT_REQUESTED && queue->queued == 0)
            employ(core, seat);
        if (seat->state != GANG_SEAT_EMPTY || core->counts[GANG_SEAT_REQUESTED] >= queue->queued ||
            (is_barren(core) && core->counts[GANG_SEAT_BUSY]))
            continue;
        close_account(queue, seat, core->now);
        seat->shift = (struct gang_shift){.trial = -1, .used = seat->shift.used};
        gang_seat_request(core, seat);
    }
    watch_for_slots(core);
    return false;
}

void gang_sweep_tick(struct gang_core *core)
{
    core->seat_deadline = 0;
    GANG_EACH_SEAT(core, seat) {
        int64_t deadline = seat->shift.deadline;
        if (!deadline || seat->state == GANG_SEAT_EMPTY || core->phase != GANG_RUNNING)
            continue;
        if (deadline > core->now) {
            gang_seat_allow(core, seat, deadline - core->now);
        } else if (seat->state == GANG_SEAT_BUSY && seat->task.started && !seat->task.cut_short) {
            gang_trial_time_out(core, seat);
        } else if (seat->state == GANG_SEAT_BUSY && !seat->task.started) {
            gang_task_lose_agent(core, seat, "it was not ready in time (timeouts.start)");
        } else {
            gang_seat_insist(core, seat);
            gang_seat_allow(core, seat, GANG_TIMEOUT_MS);
            core->queue->unsettled = true;
        }
    }
}

void gang_sweep_tally(struct gang_core *core)
{
    struct gang_queue *queue = core->queue;
    const char *metric = core->job->sweep->halving.metric;
    if (metric && !queue->metric_seen && queue->slots_used && queue->finished == queue->count)
        gang_core_note(core, "halving stopped no trial, since none logged \"%s\" with gangline.log",
                       metric);
    GANG_EACH_SEAT(core, seat)
        close_account(queue, seat, queue->last_end);
    gang_core_record(
        core, json_pack("{ss si so}", "event", "tally", "slots", queue->slots_used, "busy",
                        queue->held_ms ? json_real((double)queue->busy_ms / (double)queue->held_ms)
                                       : json_null()));
}
