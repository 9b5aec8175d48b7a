#include "coordinator/core/asking.h"

#include "base/json.h"
#include "coordinator/core/queue.h"
#include "coordinator/core/stopping.h"

enum {
    REPEAT_MS = 10 * 1000,
    TIMEOUT_MS = 15 * 60 * 1000,
};

bool gang_asking_is_settled(struct gang_core *core, struct gang_seat *seat, int trial)
{
    struct gang_trial *own = &core->queue->trials[trial];
    if (!core->job->sweep->asks || own->answer)
        return true;
    own->first_asked = own->first_asked ?: core->now;
    if (core->now - own->first_asked >= TIMEOUT_MS) {
        gang_stop_run(core, "failed", GANG_EXIT_TIMEOUT,
                      "timed out after %s waiting for the program that called gangline.sweep to "
                      "prepare trial:%d",
                      gang_duration_label(TIMEOUT_MS).text, trial);
        return false;
    }
    if (core->now >= own->next_ask) {
        own->next_ask = core->now + REPEAT_MS;
        gang_core_record(core, json_pack("{ss si}", "event", "ask", "trial", trial));
    }
    gang_seat_set_timeout(core, seat, own->next_ask - core->now);
    return false;
}

void gang_asking_take_answer(struct gang_core *core, const char *line)
{
    json_auto_t *answer = json_loads(line, 0, NULL);
    int trial = gang_json_int_or(answer, "trial", -1);
    if (!core->queue || core->phase != GANG_RUNNING || trial < 0 || trial >= core->queue->count)
        return;
    struct gang_trial *own = &core->queue->trials[trial];
    if (own->answer || own->state != GANG_TRIAL_QUEUED)
        return;
    own->answer = json_incref(answer);
    core->queue->unsettled = true;
    if (json_object_get(answer, "choice"))
        gang_core_record(core, json_pack("{ss so sO? sO}", "event", "chosen", "task",
                                         json_sprintf("trial:%d", trial), "params",
                                         json_object_get(answer, "params"), "choice",
                                         json_object_get(answer, "choice")));
}

void gang_asking_set_env(const struct gang_core *core, const struct gang_seat *seat, json_t *env)
{
    if (seat->sweep.trial < 0)
        return;
    const json_t *answer = core->queue->trials[seat->sweep.trial].answer;
    json_object_update(env, json_object_get(answer, "env"));
    json_object_set(env, "GANGLINE_CHOICE", json_object_get(answer, "choice"));
}
