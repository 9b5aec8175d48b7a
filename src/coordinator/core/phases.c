#include "coordinator/core/phases.h"

#include "base/json.h"
#include "coordinator/core/addresses.h"
#include "coordinator/core/assign.h"
#include "coordinator/core/growth.h"
#include "coordinator/core/members.h"
#include "coordinator/core/restarts.h"
#include "coordinator/core/stopping.h"
#include "coordinator/core/sweep.h"
#include "coordinator/core/task_command.h"

void gang_phase_roll_call(struct gang_core *core)
{
    gang_core_enter(core, GANG_ROLL_CALL, gang_core_start_limit(core));
    core->reminder = core->now + GANG_WAITING_NOTE_MS;
    core->culprit = core->first_ignored = NULL;
    core->any_succeeded = core->repeats = false;
    core->recovers = core->is_rigid = core->is_growing = false;
    core->joining_count = 0;
    core->running_since = 0;
    gang_assign_clear(core);
    gang_core_record(core, json_pack("{ss si}", "event", "attempt", "attempt", core->attempt));
    GANG_EACH_SEAT(core, seat) {
        gang_seat_forget_task(seat);
        seat->task.attempt = core->attempt;
        seat->deadline = 0;
        if (seat->state == GANG_SEAT_EMPTY)
            gang_seat_request(core, seat);
    }
}

void gang_phase_enter_running(struct gang_core *core)
{
    gang_core_enter(core, GANG_RUNNING, 0);
    core->running_since = core->now;
    if (core->job->timeouts.run && !core->run_deadline)
        core->run_deadline = core->now + core->job->timeouts.run;
    core->awaited = core->job->success == GANG_SUCCESS_CHIEF ? 1 : core->size;
    core->ranks_done = 0;
    core->ranks_dropped = 0;
    gang_core_forget_lost_leader(core);
    core->idle_count = 0;
    core->earlier_generations = core->generation;
    core->restarts_promised = 0;
}

static void start_running(struct gang_core *core)
{
    gang_phase_enter_running(core);
    gang_launch(core, NULL);
    gang_growth_begin(core);
}

static void end_roll_call(struct gang_core *core)
{
    struct gang_error error;
    gang_assign_ranks(core);
    if (gang_assign_devices(core, &error) < 0) {
        gang_stop_run(core, "failed", GANG_EXIT_ERROR, "%s", error.text);
        return;
    }
    core->phase = GANG_PROBING; /* under the same deadline */
    core->reminder = core->quorum_time = 0;
    core->probe_tries = 0;
    gang_addresses_probe(core);
}

static void end_probe_round(struct gang_core *core)
{
    struct gang_error error;
    int result = gang_addresses_end_round(core, &error);
    if (result > 0)
        start_running(core);
    if (result < 0)
        gang_stop_run_because(core, GANG_CAUSE_UNREACHABLE, GANG_EXIT_ERROR, error.text);
}

/* Failures may be ignored, but not all of them: some task that was awaited must have succeeded. */
static void end_running(struct gang_core *core)
{
    if (core->any_succeeded)
        gang_stop_run_succeeded(core);
    else
        gang_stop_run_on_failure(core, core->first_ignored);
}

static void release(struct gang_core *core)
{
    gang_core_enter(core, GANG_RELEASING, GANG_TIMEOUT_MS);
    GANG_EACH_SEAT(core, seat)
        gang_seat_release(core, seat);
}

static void end_stopping(struct gang_core *core)
{
    if (core->repeats && !core->verdict.state) {
        core->attempt++;
        gang_phase_roll_call(core);
    } else if (!core->culprit) {
        release(core);
    } else if (gang_restart_is_allowed(core)) {
        gang_restart_count(core, core->culprit, false);
        gang_phase_roll_call(core);
    } else {
        gang_stop_run_on_failure(core, core->culprit);
    }
}

static void finish(struct gang_core *core)
{
    gang_core_enter(core, GANG_FINISHED, 0);
    if (core->queue)
        gang_sweep_tally(core);
    const struct gang_seat *failed = core->verdict.failed_task;
    json_t *event = json_pack("{ss}", "event", "end");
    json_object_set_new(event, "state", json_string(core->verdict.state));
    json_object_set_new(event, "exit_status", json_integer(core->verdict.status));
    json_object_set_new(event, "message", gang_json_string(core->verdict.message));
    json_object_set_new(event, "failed_task",
                        gang_json_string(failed ? gang_seat_name(failed).text : NULL));
    gang_cause_set(event, core->verdict.cause_code);
    gang_core_record(core, event);
    gang_core_act(core, (struct gang_action){.kind = GANG_ACTION_FINISH});
}

/* Takes one step if the phase is complete, and says whether it did. */
static bool step(struct gang_core *core)
{
    const int *counts = core->counts;
    int unconfirmed = core->engine_broke ? 0 : counts[GANG_SEAT_VACATING];
    if (core->phase == GANG_RUNNING && core->queue)
        return gang_sweep_step(core);
    if (core->phase == GANG_RUNNING && core->awaited > 0)
        return gang_growth_step(core);
    bool is_quorum_due = core->quorum_time && core->quorum_time <= core->now;
    if (core->phase == GANG_ROLL_CALL &&
        (counts[GANG_SEAT_IDLE] == core->seat_count || is_quorum_due))
        end_roll_call(core);
    else if (core->phase == GANG_PROBING && !core->reports_missing && !core->reminder)
        end_probe_round(core);
    else if (core->phase == GANG_RUNNING)
        end_running(core);
    else if (core->phase == GANG_STOPPING &&
             counts[GANG_SEAT_BUSY] + counts[GANG_SEAT_DRAINING] + unconfirmed == 0)
        end_stopping(core);
    else if (core->phase == GANG_RELEASING && unconfirmed == 0)
        finish(core);
    else
        return false;
    return true;
}

void gang_phase_advance(struct gang_core *core)
{
    while (step(core)) {
    }
    gang_members_regroup(core);
}
