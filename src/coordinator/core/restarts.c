#include "coordinator/core/restarts.h"

#include "base/json.h"
#include "base/memory.h"
#include "coordinator/core/blame.h"

/* An engine can take a job's own fault for a preemption, so free restarts come to an end. */
enum {
    MOST_FREE_RESTARTS = 100,
    MOST_FREE_IN_A_ROW = 10, /* with no long attempt between them */
    LONG_ATTEMPT_MS = 10 * 60 * 1000,
};

static bool has_run_for_long(const struct gang_core *core)
{
    return core->running_since && core->now - core->running_since >= LONG_ATTEMPT_MS;
}

bool gang_restart_can_be_free(const struct gang_core *core)
{
    return core->free_restarts < MOST_FREE_RESTARTS &&
           (core->free_in_a_row < MOST_FREE_IN_A_ROW || has_run_for_long(core));
}

bool gang_restart_is_in_budget(const struct gang_core *core)
{
    return core->restarts_used + core->restarts_promised < core->job->restarts;
}

bool gang_restart_is_allowed(const struct gang_core *core)
{
    const struct gang_outcome *outcome = &core->culprit->task.outcome;
    return outcome->preempted || (core->restarts_used < core->job->restarts && !outcome->hopeless);
}

void gang_restart_count(struct gang_core *core, const struct gang_seat *failed, bool alone)
{
    bool is_free = failed->task.outcome.preempted;
    if (has_run_for_long(core))
        core->free_in_a_row = 0;
    if (is_free) {
        core->free_restarts++;
        core->free_in_a_row++;
    } else {
        core->restarts_used++;
    }
    core->attempt++;

    GANG_AUTO_FREE char *failure = gang_blame_describe(failed);
    GANG_AUTO_BUFFER struct gang_buffer text = {0};
    gang_buffer_print(&text, "%s; restarting %s", failure, alone ? "it" : "the gang");
    if (is_free)
        gang_buffer_print(&text, ", at no cost to the budget");
    else
        gang_buffer_print(&text, " (%d of %d)", core->restarts_used, core->job->restarts);
    json_t *fields = json_pack("{so sb}", "text", gang_json_string(gang_buffer_text(&text)),
                               "charged", !is_free);
    if (alone)
        json_object_set(fields, "alone", json_true());
    gang_cause_set(fields, failed->task.outcome.cause_code);
    gang_seat_record(core, failed, "restart", fields);
    if (alone)
        gang_core_record(core, json_pack("{ss si}", "event", "attempt", "attempt", core->attempt));
}
