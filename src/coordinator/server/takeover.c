#include "coordinator/server/takeover.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "journal/folder.h"
#include "outputs/draft.h"

#include <sys/stat.h>

/* The task's agent sends its log from where ours ends, and its value from the start. */
static void prepare_files(const char *folder, struct gang_past_seat *seat)
{
    const char *task = gang_json_text(seat->launch, "task");
    int attempt = gang_json_int_or(seat->launch, "attempt", 0);
    GANG_AUTO_FREE char *log = gang_log_path(folder, task, attempt);
    GANG_AUTO_FREE char *result = gang_result_path(folder, task, attempt);
    struct stat facts;
    seat->log_bytes = stat(log, &facts) < 0 ? 0 : facts.st_size;
    unlink(result);
}

void gang_takeover(struct gang_job *job, struct gang_run *run, struct gang_past *past)
{
    double began = 0;
    gang_past_open(past, job);
    for (json_t *event; (event = gang_run_next(run)); json_decref(event)) {
        gang_past_note(past, event);
        if (began == 0 && gang_text_is(gang_json_text(event, "event"), "launch"))
            began = gang_json_number(event, "time");
    }
    past->now = gang_wall_time();
    past->outputs = run->outputs;
    past->tasks = json_object_get(run->status, "tasks");
    if (run->over || past->attempts == 0)
        return;
    gang_draft_remove_abandoned(run->folder);
    for (int i = 0; i < past->seat_count; i++)
        if (past->seats[i].launch && !past->seats[i].exit)
            prepare_files(run->folder, &past->seats[i]);
    if (job->timeouts.run && began > 0)
        job->timeouts.run = GANG_MAX(job->timeouts.run - (int64_t)((past->now - began) * 1000), 1);
}

json_t *gang_takeover_list_slots(const struct gang_past *past)
{
    json_t *slots = json_array();
    for (const struct gang_past_seat *seat = past->seats; seat < past->seats + past->seat_count;
         seat++) {
        if (!gang_past_has_agent(seat))
            continue;
        const json_t *name =
            json_object_get(seat->agent, "container") ?: json_object_get(seat->agent, "pod");
        json_array_append_new(slots, json_pack("{si ss ss}", "slot", seat->slot, "role",
                                               gang_json_text(seat->agent, "role"), "name",
                                               json_string_value(name) ?: ""));
    }
    return slots;
}
