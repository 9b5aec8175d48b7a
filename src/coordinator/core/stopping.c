#include "coordinator/core/stopping.h"

#include "base/json.h"
#include "base/memory.h"
#include "coordinator/core/blame.h"
#include "coordinator/core/restarts.h"

#include <stdarg.h>

enum {
    BLAMED_EXIT_MS = 3000 /* for a task that another blames to exit by itself */
};

void gang_stop_tasks(struct gang_core *core, bool at_once)
{
    /* A task that is failing can exit after one that merely noticed the failure. Leave the task
     * that is blamed to exit by itself, so that the report names the right one. */
    const struct gang_seat *spared =
        core->culprit && !core->verdict.state ? core->culprit->task.blames : NULL;
    gang_core_enter(core, GANG_STOPPING, BLAMED_EXIT_MS + gang_core_stop_limit(core));
    if (spared)
        core->reminder = core->now + BLAMED_EXIT_MS;
    for (int i = 0; i < core->seat_count; i++)
        if (!spared || spared - core->seats != i)
            gang_seat_stop_task(core, &core->seats[i], at_once);
}

/* The tasks may take long to stop, and a new coordinator must not start them again. */
static void record_verdict(struct gang_core *core)
{
    json_t *event =
        json_pack("{ss ss si so}", "event", "verdict", "state", core->verdict.state, "exit_status",
                  core->verdict.status, "message", gang_json_string(core->verdict.message));
    if (core->verdict.failed_task)
        json_object_set_new(event, "slot", json_integer(core->verdict.failed_task->slot));
    gang_cause_set(event, core->verdict.cause_code);
    gang_core_record_for_successor(core, event);
}

static void stop_for_good(struct gang_core *core, const char *state, int status)
{
    core->verdict.state = state;
    core->verdict.status = status;
    record_verdict(core);
    core->run_deadline = 0;
    core->culprit = NULL;
    gang_stop_tasks(core, false);
}

void gang_stop_run_on_failure(struct gang_core *core, const struct gang_seat *failed)
{
    GANG_AUTO_FREE char *failure = gang_blame_describe(failed);
    GANG_AUTO_FREE char *after =
        gang_format(", after %s", gang_count_label(core->restarts_used, "restart").text);
    snprintf(core->verdict.message, sizeof core->verdict.message, "%s%s", failure,
             core->restarts_used ? after : "");
    core->verdict.failed_task = failed;
    core->verdict.cause_code = failed->task.outcome.cause_code;
    stop_for_good(core, "failed", failed->task.outcome.status);
}

void gang_stop_run(struct gang_core *core, const char *state, int status, const char *format, ...)
{
    /* A failure that was going to end the run anyway is still why it ends. */
    if (core->culprit && core->culprit->task.outcome.state && !gang_restart_is_allowed(core)) {
        gang_stop_run_on_failure(core, core->culprit);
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

void gang_stop_run_because(struct gang_core *core, enum gang_cause cause, int status,
                           const char *message)
{
    if (!core->verdict.state)
        core->verdict.cause_code = cause;
    gang_stop_run(core, "failed", status, "%s", message);
}

void gang_stop_run_succeeded(struct gang_core *core)
{
    stop_for_good(core, "succeeded", 0);
}
