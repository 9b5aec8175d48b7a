#include "coordinator/core/restore.h"

#include "base/json.h"
#include "base/memory.h"
#include "coordinator/core/assign.h"
#include "coordinator/core/growth.h"
#include "coordinator/core/phases.h"
#include "coordinator/core/queue.h"
#include "coordinator/core/stopping.h"
#include "coordinator/core/supervisor.h"
#include "coordinator/core/sweep.h"
#include "coordinator/core/trials.h"

static const struct gang_past_seat *
past_of(const struct gang_core *core, const struct gang_past *past, const struct gang_seat *seat)
{
    return &past->seats[seat - core->seats];
}

/* Whether the seat is to be restored with its task running. */
static bool has_task(const struct gang_past *past, const struct gang_past_seat *old)
{
    if (!old->launch || old->is_replaced)
        return false;
    return !old->exit || !(old->is_dropped || past->job->sweep);
}

void gang_restore_slots(struct gang_core *core, const struct gang_past *past)
{
    core->attempt = past->attempts - 1;
    core->restarts_used = past->restarts_used;
    core->free_restarts = past->free_restarts;
    core->generation = past->generation;
    GANG_EACH_SEAT(core, seat) {
        const struct gang_past_seat *old = past_of(core, past, seat);
        struct gang_message_hello hello;
        struct gang_error ignored; /* this release wrote it */
        if (!old->agent || gang_message_decode_hello(old->agent, &hello, &ignored) < 0)
            continue;
        seat->slot = old->slot;
        gang_seat_set_agent(seat, &hello);
        if (!old->has_ended || has_task(past, old))
            gang_seat_move(core, seat, GANG_SEAT_IDLE);
    }
}

static void restore_task(struct gang_core *core, struct gang_seat *seat,
                         const struct gang_past_seat *old)
{
    seat->task.attempt = gang_json_int_or(old->launch, "attempt", 0);
    seat->task.generation = old->generation;
    seat->task.member = old->member;
    seat->task.joined = old->generation > 0;
    gang_seat_move(core, seat, GANG_SEAT_BUSY);
}

static void restore_trial(struct gang_core *core, struct gang_seat *seat,
                          const struct gang_past *past)
{
    const struct gang_past_seat *old = past_of(core, past, seat);
    int trial = gang_json_int_or(json_object_get(old->launch, "seat"), "trial", -1);
    seat->sweep.warm = seat->sweep.warm || old->is_warm;
    core->queue->any_warm = core->queue->any_warm || old->is_warm;
    if (trial >= 0) {
        seat->sweep.used = true;
        seat->sweep.since = core->now;
        core->queue->slots_used++;
    }
    if (!has_task(past, old))
        return;
    restore_task(core, seat, old);
    gang_seat_set_timeout(core, seat, core->job->timeouts.start);
    if (trial < 0)
        return;
    gang_trial_adopt(core, seat, trial, old->curve);
    if (old->started == 0)
        return;
    int64_t elapsed = (int64_t)(GANG_MAX(past->now - old->started, 0) * 1000);
    int64_t limit = core->job->sweep->timeout;
    seat->task.started = GANG_MAX(core->now - elapsed, 1);
    gang_seat_set_timeout(core, seat, limit ? GANG_MAX(limit - elapsed, 1) : 0);
}

/* Running trials keep their places on their machines, so those seats come first. */
static void restore_sweep(struct gang_core *core, const struct gang_past *past)
{
    gang_trials_take_over(core->queue, past->tasks);
    gang_sweep_begin(core);
    GANG_EACH_SEAT(core, seat) {
        const json_t *place = json_object_get(past_of(core, past, seat)->launch, "seat");
        seat->sweep.position = gang_json_int_or(place, "position", -1);
    }
    GANG_EACH_SEAT(core, seat) {
        if (!gang_seat_is_live(seat))
            continue;
        gang_sweep_welcome(core, seat);
        restore_trial(core, seat, past);
    }
}

static void restore_lost_leader(struct gang_core *core, const struct gang_past *past)
{
    const json_t *exit = past->lost_leader;
    int number = gang_json_int_or(past->seat_of, gang_json_text(exit, "task"), -1);
    if (number < 0 || !core->seats[number].role->min_replicas)
        return;
    core->lost_leader = (struct gang_lost_leader){
        .seat = &core->seats[number],
        .text = gang_format("%s %s", gang_json_text(exit, "task"), gang_json_text(exit, "cause")),
        .attempt = gang_json_int_or(exit, "attempt", 0),
        .status = gang_json_int_or(exit, "exit_code", 0) ?: GANG_EXIT_ERROR,
    };
}

static bool restore_gang(struct gang_core *core, const struct gang_past *past)
{
    gang_phase_enter_running(core);
    core->earlier_generations = past->earlier_generations;
    gang_core_record(core, json_pack("{ss si}", "event", "attempt", "attempt", core->attempt));
    gang_assign_as_before(core, past);
    bool is_whole = true, has_generation = past->generation > past->earlier_generations;
    GANG_EACH_SEAT(core, seat) {
        const struct gang_past_seat *old = past_of(core, past, seat);
        seat->task.attempt = core->attempt;
        seat->task.is_exit_recorded = old->exit != NULL;
        if (has_task(past, old))
            restore_task(core, seat, old);
        bool is_missing = seat->state != GANG_SEAT_BUSY;
        bool is_left_out = has_generation && old->generation != past->generation;
        if (old->is_dropped)
            gang_supervisor_mark_dropped(core, seat);
        else if (seat->role->min_replicas && seat->rank >= 0)
            seat->task.absent = is_missing || is_left_out;
        else if (is_missing)
            is_whole = false;
    }
    restore_lost_leader(core, past);
    core->seats_changed = true;
    return is_whole;
}

bool gang_restore_tasks(struct gang_core *core, const struct gang_past *past)
{
    if (core->queue)
        restore_sweep(core, past);
    else if (past->has_launched)
        return restore_gang(core, past);
    return true;
}

static void restore_verdict(struct gang_core *core, const json_t *verdict)
{
    int slot = gang_json_int_or(verdict, "slot", -1);
    core->verdict.cause_code = gang_cause_of(verdict);
    core->verdict.failed_task =
        slot < 0 || core->queue ? NULL : &core->seats[slot % core->seat_count];
    gang_stop_run(core, gang_json_text(verdict, "state"),
                  gang_json_int_or(verdict, "exit_status", GANG_EXIT_ERROR), "%s",
                  gang_json_text(verdict, "message"));
}

void gang_restore_course(struct gang_core *core, const struct gang_past *past)
{
    if (past->verdict) {
        restore_verdict(core, past->verdict);
        return;
    }
    if (core->queue)
        return;
    if (!past->has_launched) {
        gang_phase_roll_call(core);
        gang_growth_note_agent(core);
        return;
    }
    GANG_EACH_SEAT(core, seat) {
        if (seat->task.dropped) {
            gang_seat_stop_task(core, seat, false);
            gang_seat_release(core, seat);
        } else if (seat->task.absent && seat->state == GANG_SEAT_EMPTY) {
            gang_seat_request(core, seat);
        }
    }
}
