#include "coordinator/core/losses.h"

#include "base/memory.h"
#include "base/text.h"
#include "coordinator/core/queue.h"
#include "coordinator/core/restarts.h"
#include "coordinator/core/supervisor.h"
#include "coordinator/core/sweep.h"
#include "coordinator/core/tasks.h"

#include <string.h>

static void describe_loss(struct gang_seat *seat, const char *reason)
{
    struct gang_outcome *outcome = &seat->task.outcome;
    const char *what = seat->agent ? "lost its agent" : "got no agent";
    const char *why = *reason ? reason : "its slot ended";
    snprintf(outcome->cause, sizeof outcome->cause, "%s: %s", what, why);
}

static bool was_lost(const struct gang_seat *seat)
{
    return seat->task.outcome.state && gang_text_is(seat->task.outcome.state, "lost");
}

static void lose_agent(struct gang_core *core, struct gang_seat *seat, const char *reason,
                       enum gang_cause cause)
{
    enum gang_seat_state state = seat->state;
    if (state == GANG_SEAT_VACATING)
        return;
    bool launched = state == GANG_SEAT_BUSY || state == GANG_SEAT_DRAINING;
    bool needed = state == GANG_SEAT_BUSY || core->queue || core->phase < GANG_RUNNING ||
                  (state == GANG_SEAT_DRAINING && seat->task.again) ||
                  (core->phase == GANG_RUNNING && seat->task.absent);
    gang_seat_vacate(core, seat);
    core->seats_changed = true;
    if (needed) {
        seat->task.outcome = (struct gang_outcome){
            .state = "lost", .status = GANG_EXIT_ERROR, .exit_code = -1, .cause_code = cause};
        describe_loss(seat, reason);
    }
    if (launched)
        gang_task_record_exit(core, seat, NULL);
    if (launched && core->verdict.state && seat->agent->has_own_folder)
        gang_core_note(core,
                       "%s was lost while it was ending, so its newest outputs may be missing",
                       gang_seat_name(seat).text);
    if (core->queue)
        gang_sweep_lose(core, seat);
    else
        gang_supervisor_lost(core, seat, launched, needed);
}

void gang_loss_note_change(struct gang_core *core)
{
    if (core->queue)
        core->queue->unsettled = true;
    else
        core->seats_changed = true;
}

void gang_loss_of_agent(struct gang_core *core, struct gang_seat *seat, const char *reason)
{
    lose_agent(core, seat, reason, GANG_CAUSE_OTHER);
}

void gang_loss_of_slot(struct gang_core *core, struct gang_seat *seat, const char *reason,
                       enum gang_cause cause)
{
    bool preempted = cause == GANG_CAUSE_PREEMPTED || seat->is_loss_free;
    bool is_likely_cause = preempted || (*reason && seat->state == GANG_SEAT_BUSY);
    lose_agent(core, seat, reason, cause);
    gang_seat_vacated(core, seat);
    gang_loss_note_change(core);
    if (!was_lost(seat))
        return;

    /* The engine knows better than a broken connection why the agent went. */
    struct gang_outcome *outcome = &seat->task.outcome;
    outcome->cause_code = cause;
    outcome->preempted = preempted && gang_restart_can_be_free(core);
    if (*reason && !outcome->is_explained)
        describe_loss(seat, reason);
    size_t used = strlen(outcome->cause);
    if (preempted && !outcome->preempted)
        snprintf(outcome->cause + used, sizeof outcome->cause - used,
                 "; after %d free restarts, a preemption counts against \"restarts\"",
                 core->free_restarts);

    /* The task's peers may notice that it has gone, and fail, before the engine reports it. */
    if (!is_likely_cause || !core->culprit || core->phase != GANG_STOPPING)
        return;
    if (preempted || !was_lost(core->culprit))
        core->culprit = seat;
}
