#include "coordinator/server/takeover.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "outputs/draft.h"

static int record_losses(const struct gang_run *run, struct gang_record *record,
                         struct gang_error *error)
{
    const char *name;
    const json_t *task;
    json_object_foreach(run->tasks, name, task) {
        const char *state = gang_json_text(task, "state");
        if (!json_is_integer(json_object_get(task, "attempt")) ||
            (!gang_text_is(state, "running") && !gang_text_is(state, "pending")))
            continue;
        json_auto_t *event = json_pack("{ss ss sO ss sn ss}", "event", "exit", "task", name,
                                       "attempt", json_object_get(task, "attempt"), "state", "lost",
                                       "exit_code", "cause", "was lost with its coordinator");
        if (gang_record_event(record, event, error) < 0)
            return -1;
    }
    return 0;
}

int gang_takeover(struct gang_job *job, struct gang_run *run, struct gang_record *record,
                  struct gang_past *past, struct gang_error *error)
{
    double began = 0;
    *past = (struct gang_past){0};
    for (json_t *event; (event = gang_run_next(run)); json_decref(event)) {
        past->restarts_used += gang_json_flag(event, "charged");
        if (began == 0 && gang_text_is(gang_json_text(event, "event"), "launch"))
            began = gang_json_number(event, "time");
    }
    past->attempts = gang_json_int_or(run->status, "attempts", 0);
    past->outputs = run->outputs;
    if (run->over || past->attempts == 0)
        return 0;
    gang_draft_remove_abandoned(record->folder);
    past->tasks = json_object_get(run->status, "tasks");
    if (job->timeouts.run && began > 0)
        job->timeouts.run =
            GANG_MAX(job->timeouts.run - (int64_t)((gang_wall_time() - began) * 1000), 1);

    /* The engine keeps the count of these, since only it knows which were preemptions. */
    json_auto_t *event = json_pack(
        "{ss sb ss}", "event", "restart", "charged", false, "text",
        job->sweep ? "the coordinator was lost; another goes on with the trials that are left"
                   : "the coordinator was lost; another restarts the gang");
    return record_losses(run, record, error) < 0 ? -1 : gang_record_event(record, event, error);
}
