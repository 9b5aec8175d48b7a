/* The course of a run: roll call, probing, running, stopping, and then another attempt or the end.
 * No phase is without a deadline, but for running when the job sets none. */
#include "coordinator/core/queue.h"

#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"

#include <stdarg.h>

enum {
    PROBE_ROUNDS = 4,
    PROBE_PAUSE_MS = 500,

    INQUEST_MS = 3000, /* for a task that another blames to exit by itself */

    /* An engine can take a job's own fault for a preemption, so free restarts come to an end. */
    MOST_FREE_RESTARTS = 100,
    MOST_FREE_IN_A_ROW = 10, /* with no long attempt between them */
    LONG_ATTEMPT_MS = 10 * 60 * 1000,
};

static void enter(struct gang_core *core, enum gang_phase phase, int64_t limit_ms)
{
    core->phase = phase;
    core->phase_deadline = limit_ms ? core->now + limit_ms : 0;
    core->reminder = core->seat_deadline = 0;
}

static int64_t start_limit(const struct gang_core *core)
{
    return core->job->timeouts.start +
           (core->attempt > 0 && !core->queue ? core->job->timeouts.pause : 0);
}

void gang_phase_roll_call(struct gang_core *core)
{
    enter(core, GANG_ROLL_CALL, start_limit(core));
    core->reminder = core->now + GANG_WAITING_NOTE_MS;
    core->culprit = core->first_ignored = NULL;
    core->any_succeeded = false;
    core->running_since = 0;
    gang_assign_clear(core);
    gang_core_record(core, json_pack("{ss si}", "event", "attempt", "attempt", core->attempt));
    GANG_EACH_SEAT(core, seat) {
        gang_seat_forget_task(seat);
        seat->task.attempt = core->attempt;
        if (seat->state == GANG_SEAT_EMPTY)
            gang_seat_request(core, seat);
    }
}

static void start_running(struct gang_core *core)
{
    enter(core, GANG_RUNNING, 0);
    core->running_since = core->now;
    if (core->job->timeouts.run && !core->run_deadline)
        core->run_deadline = core->now + core->job->timeouts.run;
    core->awaited = core->job->success == GANG_SUCCESS_CHIEF ? 1 : core->size;
    core->ranks_done = core->ranks_dropped = core->idle_count = core->joining_count =
        core->restarts_promised = 0;
    gang_launch(core, NULL);
}

static void end_roll_call(struct gang_core *core)
{
    struct gang_error error;
    gang_assign_ranks(core);
    if (gang_assign_devices(core, &error) < 0) {
        gang_phase_conclude(core, "failed", GANG_EXIT_ERROR, "%s", error.text);
        return;
    }
    core->phase = GANG_PROBING; /* under the same deadline */
    core->reminder = 0;
    core->probe_tries = 0;
    gang_reach_probe(core);
}

static void end_probe_round(struct gang_core *core)
{
    struct gang_error error;
    if (gang_reach_settle(core, &error) == 0)
        start_running(core);
    else if (core->probe_tries == PROBE_ROUNDS)
        gang_phase_conclude(core, "failed", GANG_EXIT_ERROR, "%s", error.text);
    else
        core->reminder = core->now + PROBE_PAUSE_MS;
}

void gang_phase_stop(struct gang_core *core, bool at_once)
{
    /* A task that is on its way out can be overtaken by one that merely noticed. Leave it to exit
     * by itself, so that the report names the right one. */
    const struct gang_seat *spared =
        core->culprit && !core->verdict.state ? core->culprit->task.blames : NULL;
    enter(core, GANG_STOPPING, INQUEST_MS + GANG_STOP_MS);
    if (spared)
        core->reminder = core->now + INQUEST_MS;
    for (int i = 0; i < core->seat_count; i++)
        if (!spared || spared - core->seats != i)
            gang_seat_stop_task(core, &core->seats[i], at_once);
}

/* A rank that leaves the collectives of its own accord has most often run out of batches. */
static char *suggest_uneven_data(const struct gang_seat *gone)
{
    const char *state = gone->task.outcome.state ?: "";
    if (!gone->task.joined || gang_text_is(state, "failed") || gang_text_is(state, "lost"))
        return gang_format("%s", "");
    return gang_format(" (rank %d probably ran out of batches early, from uneven data: give every "
                       "rank the same number of steps)",
                       gone->task.member);
}

static char *describe_failure(const struct gang_seat *seat)
{
    if (!seat->agent)
        return gang_format("%s %s", gang_seat_name(seat).text, seat->task.outcome.cause);
    /* A rank that left too early, but did not fail, is still the cause. */
    const struct gang_seat *gone = seat->task.deserted ? seat->task.blames : NULL;
    if (gone && gone->agent && !gone->task.accused && seat->task.outcome.exit_code > 0) {
        GANG_AUTO_FREE char *advice = suggest_uneven_data(gone);
        return gang_format("%s on %s left while a collective still needed it, so %s on %s %s%s",
                           gang_seat_name(gone).text, gang_seat_host(gone),
                           gang_seat_name(seat).text, gang_seat_host(seat),
                           seat->task.outcome.cause, advice);
    }
    return gang_format("%s on %s %s", gang_seat_name(seat).text, gang_seat_host(seat),
                       seat->task.outcome.cause);
}

static bool has_run_for_long(const struct gang_core *core)
{
    return core->running_since && core->now - core->running_since >= LONG_ATTEMPT_MS;
}

bool gang_phase_has_free_restart(const struct gang_core *core)
{
    return core->free_restarts < MOST_FREE_RESTARTS &&
           (core->free_in_a_row < MOST_FREE_IN_A_ROW || has_run_for_long(core));
}

static bool may_restart(const struct gang_core *core)
{
    const struct gang_outcome *outcome = &core->culprit->task.outcome;
    return outcome->preempted || (core->restarts_used < core->job->restarts && !outcome->hopeless);
}

static void stop_for_good(struct gang_core *core, const char *state, int status)
{
    core->verdict.state = state;
    core->verdict.status = status;
    core->run_deadline = 0;
    core->culprit = NULL;
    gang_phase_stop(core, false);
}

void gang_phase_fail_on(struct gang_core *core, const struct gang_seat *failed)
{
    GANG_AUTO_FREE char *failure = describe_failure(failed);
    GANG_AUTO_FREE char *after =
        gang_format(", after %s", gang_count_label(core->restarts_used, "restart").text);
    snprintf(core->verdict.message, sizeof core->verdict.message, "%s%s", failure,
             core->restarts_used ? after : "");
    core->verdict.failed_task = failed;
    stop_for_good(core, "failed", failed->task.outcome.status);
}

void gang_phase_conclude(struct gang_core *core, const char *state, int status, const char *format,
                         ...)
{
    /* A failure that was going to end the run anyway is still why it ends. */
    if (core->culprit && core->culprit->task.outcome.state && !may_restart(core)) {
        gang_phase_fail_on(core, core->culprit);
        return;
    }
    /* Success is the one verdict that can be overturned: by a fault that costs output. */
    bool overturns = core->verdict.status == 0 && status == GANG_EXIT_ERROR &&
                     core->phase == GANG_STOPPING && !core->engine_broke;
    if (core->verdict.state && !overturns)
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(core->verdict.message, sizeof core->verdict.message, format, arguments);
    va_end(arguments);
    stop_for_good(core, state, status);
}

/* Failures may be ignored, but not all of them: some task that was awaited must have succeeded. */
static void end_running(struct gang_core *core)
{
    if (core->any_succeeded)
        stop_for_good(core, "succeeded", 0);
    else
        gang_phase_fail_on(core, core->first_ignored);
}

static void release(struct gang_core *core)
{
    enter(core, GANG_RELEASING, GANG_TIMEOUT_MS);
    GANG_EACH_SEAT(core, seat)
        gang_seat_release(core, seat);
}

void gang_phase_next_attempt(struct gang_core *core, const struct gang_seat *failed, bool alone)
{
    GANG_AUTO_FREE char *failure = describe_failure(failed);
    const char *what = alone ? "it" : "the gang";
    GANG_AUTO_FREE char *text =
        failed->task.outcome.preempted
            ? gang_format("%s; restarting %s, at no cost to the budget", failure, what)
            : gang_format("%s; restarting %s (%d of %d)", failure, what, ++core->restarts_used,
                          core->job->restarts);
    gang_seat_record(core, failed, "restart",
                     json_pack("{so sb}", "text", gang_json_string(text), "charged",
                               !failed->task.outcome.preempted));
    if (has_run_for_long(core))
        core->free_in_a_row = 0;
    core->free_restarts += failed->task.outcome.preempted;
    core->free_in_a_row += failed->task.outcome.preempted;
    core->attempt++;
}

static void end_stopping(struct gang_core *core)
{
    if (!core->culprit) {
        release(core);
    } else if (may_restart(core)) {
        gang_phase_next_attempt(core, core->culprit, false);
        gang_phase_roll_call(core);
    } else {
        gang_phase_fail_on(core, core->culprit);
    }
}

static void finish(struct gang_core *core)
{
    enter(core, GANG_FINISHED, 0);
    if (core->queue)
        gang_sweep_tally(core);
    const struct gang_seat *failed = core->verdict.failed_task;
    gang_core_record(core,
                     json_pack("{ss ss si so so}", "event", "end", "state", core->verdict.state,
                               "exit_status", core->verdict.status, "message",
                               gang_json_string(core->verdict.message), "failed_task",
                               gang_json_string(failed ? gang_seat_name(failed).text : NULL)));
    gang_core_act(core, (struct gang_action){.kind = GANG_ACTION_FINISH});
}

/* Takes one step if the phase is complete, and says whether it did. */
static bool step(struct gang_core *core)
{
    const int *counts = core->counts;
    int unconfirmed = core->engine_broke ? 0 : counts[GANG_SEAT_VACATING];
    if (core->phase == GANG_RUNNING && core->queue)
        return gang_sweep_step(core);
    if (core->phase == GANG_ROLL_CALL && counts[GANG_SEAT_IDLE] == core->seat_count)
        end_roll_call(core);
    else if (core->phase == GANG_PROBING && !core->reports_missing && !core->reminder)
        end_probe_round(core);
    else if (core->phase == GANG_RUNNING && core->awaited == 0)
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
}

static char *describe_wait(const struct gang_core *core)
{
    struct gang_list missing = {0};
    if (core->queue)
        return gang_format("a slot, with %s to run",
                           gang_count_label(core->queue->queued, "trial").text);
    if (core->phase == GANG_PROBING) {
        for (int i = 0; i < core->host_count; i++)
            if (!core->hosts[i].report)
                gang_list_add(&missing, "%s", gang_seat_host(core->hosts[i].spokesman));
        return gang_format("the hosts to reach each other%s%s", missing.count ? ", on " : "",
                           gang_list_text(&missing));
    }
    GANG_EACH_SEAT(core, seat)
        if (seat->state != GANG_SEAT_IDLE)
            gang_list_add(&missing, "%s", gang_seat_name(seat).text);
    return gang_format("%s (%d of %d slots are ready)", gang_list_text(&missing),
                       core->counts[GANG_SEAT_IDLE], core->seat_count);
}

/* Goes over the head of whoever has not done as told: the engine's over an agent's, and then ours
 * over the engine's. */
void gang_seat_insist(struct gang_core *core, struct gang_seat *seat)
{
    if (seat->state == GANG_SEAT_BUSY || seat->state == GANG_SEAT_DRAINING) {
        gang_task_lose_agent(core, seat, "it did not end its task in time");
    } else if (seat->state == GANG_SEAT_VACATING && !seat->forced) {
        gang_seat_vacate(core, seat);
    } else if (seat->state == GANG_SEAT_VACATING) {
        gang_core_note(core, "gave up waiting for the engine to end the slot of %s",
                       gang_seat_name(seat).text);
        gang_seat_move(core, seat, GANG_SEAT_EMPTY);
    }
}

static void on_reminder(struct gang_core *core)
{
    core->reminder = 0;
    if (core->phase == GANG_ROLL_CALL || core->phase == GANG_RUNNING) {
        GANG_AUTO_FREE char *wait = describe_wait(core);
        gang_core_note(core, "waiting up to %s for %s", gang_duration_label(start_limit(core)).text,
                       wait);
    } else if (core->phase == GANG_PROBING) {
        gang_reach_probe(core);
    } else {
        GANG_EACH_SEAT(core, seat)
            gang_seat_stop_task(core, seat, false); /* the inquest is over */
    }
}

static bool is_due(const struct gang_core *core, int64_t time)
{
    return time && time <= core->now;
}

void gang_phase_tick(struct gang_core *core)
{
    const struct gang_timeouts *timeouts = &core->job->timeouts;
    if (is_due(core, core->run_deadline))
        gang_phase_conclude(core, "failed", GANG_EXIT_TIMEOUT, "timed out after %s (timeouts.run)",
                            gang_duration_label(timeouts->run).text);
    if (is_due(core, core->phase_deadline) && core->phase >= GANG_STOPPING) {
        core->phase_deadline = core->now + GANG_TIMEOUT_MS;
        GANG_EACH_SEAT(core, seat)
            gang_seat_insist(core, seat);
    } else if (is_due(core, core->phase_deadline)) {
        GANG_AUTO_FREE char *wait = describe_wait(core);
        gang_phase_conclude(core, "failed", GANG_EXIT_TIMEOUT,
                            "timed out after %s (timeouts.start) waiting for %s%s",
                            gang_duration_label(start_limit(core)).text, wait,
                            core->queue ? "" : "; no task was started");
    }
    if (is_due(core, core->seat_deadline))
        gang_sweep_tick(core);
    if (is_due(core, core->reminder))
        on_reminder(core);
}
