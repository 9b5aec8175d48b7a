#include "coordinator/core/supervisor.h"

#include "base/memory.h"
#include "base/text.h"
#include "coordinator/core/blame.h"
#include "coordinator/core/members.h"
#include "coordinator/core/restarts.h"
#include "coordinator/core/stacks.h"
#include "coordinator/core/stopping.h"
#include "coordinator/core/task_command.h"
#include "coordinator/core/tasks.h"

#include <string.h>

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

static void mark_dropped(struct gang_core *core, struct gang_seat *seat)
{
    seat->task.done = seat->task.dropped = true;
    core->ranks_done++;
    core->ranks_dropped++;
    core->awaited--;
}

static void drop(struct gang_core *core, struct gang_seat *seat)
{
    gang_core_note(core, "%s on %s %s; going on with %d (min_replicas is %d)",
                   gang_seat_name(seat).text, gang_seat_host(seat), seat->task.outcome.cause,
                   count_others(core, seat, false), seat->role->min_replicas);
    mark_dropped(core, seat);
    gang_members_regroup(core);
}

static bool is_leader(const struct gang_seat *seat)
{
    return seat->task.joined && seat->task.member == 0;
}

/* Whether an elastic job can spare a member that fails after its leader has finished. One that
 * still needed a collective shows that the training was not over. */
static bool is_past_its_work(const struct gang_core *core, const struct gang_seat *seat)
{
    if (!seat->role->min_replicas || !seat->task.joined || seat->task.blames ||
        core->phase != GANG_RUNNING || count_others(core, seat, false) < seat->role->min_replicas)
        return false;
    const struct gang_seat *leader = gang_members_find(core, 0);
    return leader && leader->task.done && leader->task.outcome.status == 0;
}

/* A member of an elastic job has finished, so no other generation will form. A replacement has
 * nothing left to join, and nobody will take over what a lost leader was to do, such as saving. */
static void end_regrouping(struct gang_core *core)
{
    if (core->lost_leader.text) {
        gang_stop_run(core, "failed", core->lost_leader.status,
                      "%s; it was rank 0, and the others finished without taking over its work",
                      core->lost_leader.text);
        return;
    }
    GANG_EACH_SEAT(core, seat) {
        bool is_replacement = seat->task.again || !seat->task.joined;
        if (seat->rank < 0 || !seat->role->min_replicas || seat->task.done || !is_replacement)
            continue;
        gang_core_note(core, "%s is no longer needed, since the training is over",
                       gang_seat_name(seat).text);
        core->restarts_promised -= seat->task.again;
        seat->task.again = false;
        mark_dropped(core, seat);
        gang_seat_stop_task(core, seat, false);
    }
}

/* A task cannot restart alone if its agent went too, because its peers were told an address that
 * is gone. Nor can one that was in the collectives, which have failed for all ranks, unless the job
 * is elastic. */
static bool can_restart_alone(const struct gang_core *core, const struct gang_seat *seat)
{
    return seat->state == GANG_SEAT_DRAINING && !seat->task.outcome.hopeless &&
           (!seat->task.joined || is_elastic(core, seat)) &&
           core->restarts_used + core->restarts_promised < core->job->restarts;
}

static void on_failure(struct gang_core *core, struct gang_seat *seat)
{
    const struct gang_outcome *outcome = &seat->task.outcome;
    if (seat->task.dropped)
        return;
    if (core->phase >= GANG_STOPPING) {
        /* The task that the culprit blamed has failed as well, so it was the first. */
        if (core->culprit && core->culprit->task.blames == seat && !seat->task.accused) {
            seat->task.accused = true;
            core->culprit = seat;
        }
        return;
    }

    int policy = core->phase == GANG_RUNNING ? seat->role->on_failure : GANG_RESTART_GANG;
    bool has_survivors = is_elastic(core, seat) && count_others(core, seat, true) > 0;
    if (has_survivors && is_leader(seat) && !core->lost_leader.text) {
        core->lost_leader.text = gang_blame_describe(seat);
        core->lost_leader.status = outcome->status;
    }
    bool can_shrink = has_survivors && count_others(core, seat, false) >= seat->role->min_replicas;
    if ((can_shrink && !can_restart_alone(core, seat)) || is_past_its_work(core, seat)) {
        drop(core, seat);
    } else if (policy == GANG_IGNORE_FAILURE) {
        gang_core_note(core, "%s on %s %s; going on without it (on_failure: ignore)",
                       gang_seat_name(seat).text, gang_seat_host(seat), outcome->cause);
        mark_done(core, seat);
    } else if ((policy == GANG_RESTART_TASK || has_survivors) && can_restart_alone(core, seat)) {
        seat->task.again = true;
        core->restarts_promised++;
    } else {
        if (!seat->task.blames)
            seat->task.blames = gang_blame_find_earlier_traceback(core, seat);
        if (!seat->task.blames && core->counts[GANG_SEAT_BUSY] && seat->state == GANG_SEAT_DRAINING)
            gang_core_note(core, "%s has failed; stopping the other tasks",
                           gang_seat_name(seat).text);
        seat->task.accused = true;
        core->culprit = seat;
        gang_stop_tasks(core, false);
    }
}

void gang_supervisor_exited(struct gang_core *core, struct gang_seat *seat,
                            const struct gang_message_exited *message)
{
    gang_task_note_exit(core, seat, message);
    struct gang_outcome *outcome = &seat->task.outcome;
    int code = outcome->exit_code;
    if (seat->task.stall && (code > 0 || seat == core->culprit)) {
        outcome->status = GANG_EXIT_TIMEOUT;
        outcome->cause_code = GANG_CAUSE_STALLED;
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
    if (code == 0 && seat->task.joined && core->phase == GANG_RUNNING)
        end_regrouping(core);
    if (code == 0 && !seat->task.dropped)
        mark_done(core, seat);
    else if (code != 0 && !message->stopped)
        on_failure(core, seat);
}

void gang_supervisor_drained(struct gang_core *core, struct gang_seat *seat,
                             const struct gang_message_drained *message)
{
    gang_task_note_drained(core, seat, message);
    if (!seat->task.again || core->phase != GANG_RUNNING)
        return;
    core->restarts_promised--;
    gang_restart_count(core, seat, true);
    gang_core_record(core, json_pack("{ss si}", "event", "attempt", "attempt", core->attempt));
    gang_launch(core, seat);
}

void gang_supervisor_sampled(struct gang_core *core, struct gang_seat *seat,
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
    gang_stop_tasks(core, false);
}

void gang_supervisor_lost(struct gang_core *core, struct gang_seat *seat, bool was_launched,
                          bool was_needed)
{
    if (was_launched) {
        set_idle(core, seat, false);
        gang_members_leave(core, seat, "was lost with its agent", true);
    }
    if (was_needed)
        on_failure(core, seat);
}
