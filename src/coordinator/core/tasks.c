/* What becomes of a task, and what that means for its gang. */
#include "coordinator/core/queue.h"

#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"

#include <string.h>

enum {
    RECENT_TRACEBACK_MS = 3000
};

static void set_idle(struct gang_core *core, struct gang_seat *seat, bool idle)
{
    core->idle_count += idle - seat->task.idle;
    seat->task.idle = idle;
}

static void mark_done(struct gang_core *core, struct gang_seat *seat)
{
    seat->task.done = true;
    if (seat->rank < 0)
        return;
    core->ranks_done++;
    if (seat->rank == 0 || core->job->success == GANG_SUCCESS_ALL) {
        core->awaited--;
        if (seat->task.outcome.status == 0)
            core->any_succeeded = true;
        else if (!core->first_ignored)
            core->first_ignored = seat;
    }
    gang_members_refuse_joiners(core, seat);
}

void gang_task_raised(struct gang_core *core, struct gang_seat *seat)
{
    seat->task.raised = core->now;
}

/* Tasks that talk over sockets of their own, as under DDP, do not say whom they blame. But one that
 * printed its traceback just before this one did, and is still shutting down, is a likely cause. */
static struct gang_seat *find_earlier_raiser(struct gang_core *core, const struct gang_seat *failed)
{
    struct gang_seat *first = NULL;
    GANG_EACH_SEAT(core, seat) {
        int64_t raised = seat->task.raised;
        if (seat->state == GANG_SEAT_BUSY && raised &&
            raised < (first ? first : failed)->task.raised &&
            raised > failed->task.raised - RECENT_TRACEBACK_MS)
            first = seat;
    }
    return first;
}

/* Once a rank has finished, the others can no longer regroup. */
static bool is_elastic(const struct gang_core *core, const struct gang_seat *seat)
{
    return seat->role->min_replicas > 0 && seat->rank >= 0 && core->phase == GANG_RUNNING &&
           core->ranks_done == core->ranks_dropped;
}

static int count_others(const struct gang_core *core, const struct gang_seat *seat,
                        bool only_running)
{
    int count = 0;
    GANG_EACH_SEAT(core, other)
        count += other != seat && other->role == seat->role && !other->task.dropped &&
                 (!only_running || other->state == GANG_SEAT_BUSY);
    return count;
}

static void drop(struct gang_core *core, struct gang_seat *seat)
{
    gang_core_note(core, "%s on %s %s; going on with %d (min_replicas is %d)",
                   gang_seat_name(seat).text, gang_seat_host(seat), seat->task.outcome.cause,
                   count_others(core, seat, false), seat->role->min_replicas);
    seat->task.done = seat->task.dropped = true;
    core->ranks_done++;
    core->ranks_dropped++;
    core->awaited--;
    gang_members_regroup(core);
}

/* Not when its agent went too, since its peers were told an address that is gone; nor when it was
 * in the collectives, which have then failed for all, unless they can form again. */
static bool can_restart_alone(const struct gang_core *core, const struct gang_seat *seat)
{
    return seat->state == GANG_SEAT_DRAINING && !seat->task.outcome.hopeless &&
           (!seat->task.joined || is_elastic(core, seat)) &&
           core->restarts_used + core->restarts_promised < core->job->restarts;
}

static void on_failure(struct gang_core *core, struct gang_seat *seat)
{
    const struct gang_outcome *outcome = &seat->task.outcome;
    if (core->phase >= GANG_STOPPING) {
        /* The task that the culprit blamed has failed as well, so it was the first. */
        if (core->culprit && core->culprit->task.blames == seat && !seat->task.accused) {
            seat->task.accused = true;
            core->culprit = seat;
        }
        return;
    }

    int policy = core->phase == GANG_RUNNING ? seat->role->on_failure : GANG_RESTART_GANG;
    bool has_heirs = is_elastic(core, seat) && count_others(core, seat, true) > 0;
    if (has_heirs && !can_restart_alone(core, seat) &&
        count_others(core, seat, false) >= seat->role->min_replicas) {
        drop(core, seat);
    } else if (policy == GANG_IGNORE_FAILURE) {
        gang_core_note(core, "%s on %s %s; going on without it (on_failure: ignore)",
                       gang_seat_name(seat).text, gang_seat_host(seat), outcome->cause);
        mark_done(core, seat);
    } else if ((policy == GANG_RESTART_TASK || has_heirs) && can_restart_alone(core, seat)) {
        seat->task.again = true;
        core->restarts_promised++;
    } else {
        if (!seat->task.blames)
            seat->task.blames = find_earlier_raiser(core, seat);
        if (!seat->task.blames && core->counts[GANG_SEAT_BUSY] && seat->state == GANG_SEAT_DRAINING)
            gang_core_note(core, "%s has failed; stopping the other tasks",
                           gang_seat_name(seat).text);
        seat->task.accused = true;
        core->culprit = seat;
        gang_phase_stop(core, false);
    }
}

void gang_task_note_exit(struct gang_core *core, struct gang_seat *seat,
                         const struct gang_message_exited *message)
{
    struct gang_outcome *outcome = &seat->task.outcome;
    int code = message->exit_code;
    bool stopped = message->stopped;
    *outcome = (struct gang_outcome){.state = code == 0 ? "succeeded" : "failed",
                                     .status = code < 0 ? GANG_EXIT_ERROR : code,
                                     .exit_code = code,
                                     .hopeless = code < 0};
    snprintf(outcome->cause, sizeof outcome->cause, "%s", message->cause);
    if (stopped)
        outcome->state = "stopped";
    gang_seat_move(core, seat, GANG_SEAT_DRAINING);
}

void gang_task_exited(struct gang_core *core, struct gang_seat *seat,
                      const struct gang_message_exited *message)
{
    gang_task_note_exit(core, seat, message);
    struct gang_outcome *outcome = &seat->task.outcome;
    int code = outcome->exit_code;
    if (seat->task.stall && (code > 0 || seat == core->culprit)) {
        outcome->status = GANG_EXIT_TIMEOUT;
        snprintf(outcome->cause, sizeof outcome->cause, "stalled: %s", seat->task.stall);
    }
    if (code > 0 && !gang_role_retries(seat->role, code)) {
        size_t used = strlen(outcome->cause);
        outcome->hopeless = true;
        if (core->job->restarts && !message->stopped)
            snprintf(outcome->cause + used, sizeof outcome->cause - used,
                     ", which its restartPolicy does not retry");
    }
    set_idle(core, seat, false);
    gang_members_leave(core, seat, outcome->cause, false);
    if (code == 0)
        mark_done(core, seat);
    else if (!message->stopped)
        on_failure(core, seat);
}

static void record_exit(struct gang_core *core, const struct gang_seat *seat, json_t *usage)
{
    const struct gang_outcome *outcome = &seat->task.outcome;
    json_t *fields =
        json_pack("{ss so so}", "state", outcome->state, "exit_code",
                  gang_json_natural(outcome->exit_code), "cause", gang_json_string(outcome->cause));
    json_object_update_missing(fields, usage);
    gang_seat_record(core, seat, "exit", fields);
}

void gang_task_note_drained(struct gang_core *core, struct gang_seat *seat,
                            const struct gang_message_drained *message)
{
    int leftovers = message->leftovers;
    if (leftovers)
        gang_core_note(core, "%s left processes running, so %d had to be ended",
                       gang_seat_name(seat).text, leftovers);
    record_exit(core, seat, message->json);
    gang_seat_move(core, seat, GANG_SEAT_IDLE);
}

void gang_task_drained(struct gang_core *core, struct gang_seat *seat,
                       const struct gang_message_drained *message)
{
    gang_task_note_drained(core, seat, message);
    if (!seat->task.again || core->phase != GANG_RUNNING)
        return;
    core->restarts_promised--;
    gang_phase_next_attempt(core, seat, true);
    gang_core_record(core, json_pack("{ss si}", "event", "attempt", "attempt", core->attempt));
    gang_launch(core, seat);
}

void gang_task_sampled(struct gang_core *core, struct gang_seat *seat,
                       const struct gang_message_sample *message)
{
    gang_seat_record(core, seat, "sample", json_incref(message->json));
    gang_stacks_note_sample(core, seat, message);
    int64_t limit = core->job->timeouts.stall;
    if (!limit || seat->rank < 0 || core->phase != GANG_RUNNING)
        return;
    set_idle(core, seat, message->idle_seconds * 1000 >= (double)limit);
    if (!seat->task.idle || core->idle_count < core->size - core->ranks_done)
        return;

    struct gang_list idle = {0};
    for (int rank = 0; rank < core->size; rank++)
        if (core->by_rank[rank]->task.idle)
            gang_list_add(&idle, "%s", gang_seat_name(core->by_rank[rank]).text);
    free(seat->task.stall);
    seat->task.stall = gang_format("%s used no CPU and reported nothing for %s (timeouts.stall)",
                                   gang_list_text(&idle), gang_duration_label(limit).text);
    seat->task.blames = NULL;
    core->culprit = seat;
    gang_stacks_ask(core, seat, true);
    gang_phase_stop(core, false);
}

void gang_task_blames(struct gang_core *core, struct gang_seat *seat,
                      const struct gang_message_blame *message)
{
    struct gang_seat *blamed = gang_members_find(core, message->rank);
    seat->task.deserted = blamed && blamed != seat;
    if (seat->task.deserted)
        seat->task.blames = blamed;
}

void gang_task_stalled(struct gang_core *core, struct gang_seat *seat, const char *text)
{
    seat->task.deserted = false;
    gang_set_text(&seat->task.stall, text);
    gang_stacks_ask(core, seat, true);
}

static void describe_loss(struct gang_seat *seat, const char *reason)
{
    snprintf(seat->task.outcome.cause, sizeof seat->task.outcome.cause, "%s: %s",
             seat->agent ? "lost its agent" : "got no agent", *reason ? reason : "its slot ended");
}

void gang_task_lose_agent(struct gang_core *core, struct gang_seat *seat, const char *reason)
{
    enum gang_seat_state state = seat->state;
    if (state == GANG_SEAT_VACATING)
        return;
    bool launched = state == GANG_SEAT_BUSY || state == GANG_SEAT_DRAINING;
    bool needed = state == GANG_SEAT_BUSY || core->queue || core->phase < GANG_RUNNING ||
                  (state == GANG_SEAT_DRAINING && seat->task.again);
    gang_seat_vacate(core, seat);
    if (needed) {
        seat->task.outcome =
            (struct gang_outcome){.state = "lost", .status = GANG_EXIT_ERROR, .exit_code = -1};
        describe_loss(seat, reason);
    }
    if (launched) {
        record_exit(core, seat, NULL);
        set_idle(core, seat, false);
        gang_members_leave(core, seat, "was lost with its agent", true);
    }
    if (core->queue)
        gang_sweep_lose(core, seat);
    else if (needed)
        on_failure(core, seat);
}

void gang_task_end_slot(struct gang_core *core, struct gang_seat *seat, const char *reason,
                        bool preempted)
{
    bool is_likely_cause = preempted || (*reason && seat->state == GANG_SEAT_BUSY);
    gang_task_lose_agent(core, seat, reason);
    gang_seat_move(core, seat, GANG_SEAT_EMPTY);
    if (core->queue)
        core->queue->unsettled = true;

    /* The engine knows better than a broken connection why the agent went. */
    struct gang_outcome *outcome = &seat->task.outcome;
    if (outcome->state && gang_text_is(outcome->state, "lost")) {
        outcome->preempted = preempted && gang_phase_has_free_restart(core);
        if (*reason && !outcome->is_explained)
            describe_loss(seat, reason);
        size_t used = strlen(outcome->cause);
        if (preempted && !outcome->preempted)
            snprintf(outcome->cause + used, sizeof outcome->cause - used,
                     "; after %d free restarts, a preemption counts against \"restarts\"",
                     core->free_restarts);
        /* Its peers may notice that it has gone before the engine says so. */
        if (is_likely_cause && core->culprit && core->phase == GANG_STOPPING &&
            (preempted || !gang_text_is(core->culprit->task.outcome.state ?: "", "lost")))
            core->culprit = seat;
    }
}
