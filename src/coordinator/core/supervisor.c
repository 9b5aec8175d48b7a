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

void gang_supervisor_mark_dropped(struct gang_core *core, struct gang_seat *seat)
{
    core->restarts_promised -= seat->task.again;
    seat->task.again = seat->task.absent = false;
    seat->task.done = seat->task.dropped = true;
    core->ranks_done++;
    core->ranks_dropped++;
    gang_core_record_for_successor(core,
                                   json_pack("{ss si}", "event", "dropped", "slot",
                                             GANG_MAX(seat->slot, (int)(seat - core->seats))));
    core->awaited--;
    gang_members_withdraw(core, seat);
}

static void dismiss(struct gang_core *core, struct gang_seat *seat, const char *why)
{
    gang_core_note(core, "%s is no longer needed, since %s", gang_seat_name(seat).text, why);
    gang_supervisor_mark_dropped(core, seat);
    gang_seat_stop_task(core, seat, false);
    gang_seat_release(core, seat);
}

static void mark_done(struct gang_core *core, struct gang_seat *seat)
{
    seat->task.done = true;
    seat->task.absent = false;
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
    if (core->phase != GANG_RUNNING || !gang_job_is_elastic(core->job))
        return;
    GANG_EACH_SEAT(core, other)
        if (other->task.absent && other->state != GANG_SEAT_BUSY && !other->task.again)
            dismiss(core, other, "another rank has finished");
}

/* Once a rank has finished, the others can no longer regroup. */
static bool is_elastic(const struct gang_core *core, const struct gang_seat *seat)
{
    return seat->role->min_replicas > 0 && seat->rank >= 0 && core->phase == GANG_RUNNING &&
           core->ranks_done == core->ranks_dropped && !core->is_rigid;
}

/* Those of its role that are running, or may yet be. */
static int count_others(const struct gang_core *core, const struct gang_seat *seat)
{
    int count = 0;
    GANG_EACH_SEAT(core, other)
        count += other != seat && other->role == seat->role && !other->task.dropped;
    return count;
}

static bool has_survivor(const struct gang_core *core)
{
    GANG_EACH_SEAT(core, seat)
        if (seat->rank >= 0 && seat->state == GANG_SEAT_BUSY && !seat->task.absent &&
            !seat->task.dropped)
            return true;
    return false;
}

static void drop(struct gang_core *core, struct gang_seat *seat)
{
    gang_core_note(core, "%s on %s %s; going on with %d (min_replicas is %d)",
                   gang_seat_name(seat).text, gang_seat_host(seat), seat->task.outcome.cause,
                   count_others(core, seat), seat->role->min_replicas);
    gang_supervisor_mark_dropped(core, seat);
}

static void stop_gang(struct gang_core *core, struct gang_seat *failed)
{
    if (!failed->task.blames)
        failed->task.blames = gang_blame_find_earlier_traceback(core, failed);
    if (!failed->task.blames && core->counts[GANG_SEAT_BUSY] && failed->state == GANG_SEAT_DRAINING)
        gang_core_note(core, "%s has failed; stopping the other tasks",
                       gang_seat_name(failed).text);
    failed->task.accused = true;
    core->culprit = failed;
    gang_stop_tasks(core, false);
}

void gang_supervisor_do_without(struct gang_core *core, struct gang_seat *seat)
{
    if (count_others(core, seat) >= seat->role->min_replicas)
        drop(core, seat);
    else
        stop_gang(core, seat);
}

static bool is_leader(const struct gang_seat *seat)
{
    return seat->task.joined && !seat->task.absent && seat->task.member == 0;
}

/* Whether an elastic job can spare a member that fails after its leader has finished. One that
 * still needed a collective shows that the training was not over. */
static bool is_past_its_work(const struct gang_core *core, const struct gang_seat *seat)
{
    if (!seat->role->min_replicas || !seat->task.joined || core->phase != GANG_RUNNING ||
        (seat->task.blames && !core->recovers) ||
        count_others(core, seat) < seat->role->min_replicas)
        return false;
    const struct gang_seat *leader = gang_members_find(core, 0);
    return leader && leader->task.done && leader->task.outcome.status == 0;
}

/* Nobody has taken over what the leader was to do, such as saving. Tasks that recover have left a
 * snapshot of their finished training, so that restarting them all costs little. */
static void end_without_leader(struct gang_core *core)
{
    struct gang_seat *seat = core->lost_leader.seat;
    bool is_replaced = seat->task.absent && seat->task.attempt > core->lost_leader.attempt;
    if (!core->recovers || !seat->task.absent) {
        gang_stop_run(core, "failed", core->lost_leader.status,
                      "%s; it was rank 0, and the others finished without taking over its work",
                      core->lost_leader.text);
    } else if (is_replaced) {
        gang_core_note(core, "the others finished before %s was back; restarting the gang",
                       gang_seat_name(seat).text);
        core->repeats = true;
        gang_stop_tasks(core, false);
    } else {
        stop_gang(core, seat);
    }
}

/* A member of an elastic job has finished, so a replacement has nothing left to join. */
static void end_regrouping(struct gang_core *core)
{
    if (core->lost_leader.text) {
        end_without_leader(core);
        return;
    }
    GANG_EACH_SEAT(core, seat) {
        bool is_replacement = seat->task.absent || !seat->task.joined;
        if (seat->rank >= 0 && seat->role->min_replicas && !seat->task.done && is_replacement)
            dismiss(core, seat, "the training is over");
    }
}

static bool can_restart_in_place(const struct gang_core *core, const struct gang_seat *seat)
{
    return seat->state == GANG_SEAT_DRAINING && !seat->task.outcome.hopeless &&
           gang_restart_is_in_budget(core);
}

static void promise_restart(struct gang_core *core, struct gang_seat *seat)
{
    seat->task.again = true;
    core->restarts_promised++;
}

/* The others of an elastic gang go on. growth.c replaces a lost slot, once that has ended. */
static void carry_on(struct gang_core *core, struct gang_seat *seat)
{
    if (is_leader(seat) && !core->lost_leader.text)
        core->lost_leader = (struct gang_lost_leader){
            seat, gang_blame_describe(seat), seat->task.attempt, seat->task.outcome.status};
    seat->task.absent = true;
    if (seat->state == GANG_SEAT_VACATING)
        gang_seat_set_timeout(core, seat, GANG_TIMEOUT_MS);
    else if (can_restart_in_place(core, seat))
        promise_restart(core, seat);
    else
        gang_supervisor_do_without(core, seat);
}

static void on_failure(struct gang_core *core, struct gang_seat *seat)
{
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

    core->restarts_promised -= seat->task.again;
    seat->task.again = false;
    int policy = core->phase == GANG_RUNNING ? seat->role->on_failure : GANG_RESTART_GANG;
    bool is_own_fault = gang_task_failed_by_itself(seat);
    if (!is_own_fault && is_elastic(core, seat) && has_survivor(core)) {
        carry_on(core, seat);
    } else if (!is_own_fault && is_past_its_work(core, seat)) {
        drop(core, seat);
    } else if (policy == GANG_IGNORE_FAILURE && !seat->task.absent) {
        gang_core_note(core, "%s on %s %s; going on without it (on_failure: ignore)",
                       gang_seat_name(seat).text, gang_seat_host(seat), seat->task.outcome.cause);
        mark_done(core, seat);
    } else if (policy == GANG_RESTART_TASK && !seat->task.joined && !seat->task.absent &&
               can_restart_in_place(core, seat)) {
        /* Its peers were told its address, so it needs the same agent. And had it been in the
         * collectives, those would have failed for all ranks. */
        promise_restart(core, seat);
    } else {
        stop_gang(core, seat);
    }
}

void gang_supervisor_note_standing(struct gang_core *core, struct gang_seat *seat,
                                   const struct gang_message_standing *message)
{
    core->recovers = true;
    seat->task.quits = message->quits;
    json_decref(seat->task.needs);
    seat->task.needs = json_incref(message->needs);
    if (core->phase != GANG_RUNNING || seat->task.dropped)
        return;
    if (message->steps_aside && seat->role->min_replicas)
        seat->task.absent = true;
    if (!message->is_rigid || core->is_rigid || seat->task.absent)
        return;
    core->is_rigid = true;
    GANG_EACH_SEAT(core, other)
        if (other->task.absent)
            dismiss(core, other, "the script cannot take a rank in late");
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
    bool was_member = seat->task.joined && !seat->task.absent && !seat->task.dropped;
    if (code == 0 && was_member && core->phase == GANG_RUNNING && gang_job_is_elastic(core->job))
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
    if (core->phase != GANG_RUNNING)
        return;
    if (seat->task.dropped)
        gang_seat_release(core, seat);
    if (!seat->task.again)
        return;
    core->restarts_promised--;
    gang_restart_count(core, seat, true);
    gang_launch(core, seat);
}

static int count_running_ranks(const struct gang_core *core)
{
    int count = core->size - core->ranks_done;
    if (gang_job_is_elastic(core->job))
        GANG_EACH_SEAT(core, seat)
            count -= seat->task.absent && seat->state != GANG_SEAT_BUSY;
    return count;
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
    if (!seat->task.idle || core->idle_count < count_running_ranks(core))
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
