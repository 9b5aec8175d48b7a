#include "spec/sweep.h"

#include "base/json.h"
#include "base/memory.h"
#include "base/units.h"

#include <string.h>
#include <strings.h>

struct gang_sweep *gang_sweep_create(void)
{
    struct gang_sweep *sweep = gang_allocate(1, sizeof *sweep);
    *sweep = (struct gang_sweep){.trials = json_array(),
                                 .slots_open = true,
                                 .halving = {.factor = 3, .after = 1},
                                 .parts = json_object(),
                                 .carried = json_array()};
    return sweep;
}

void gang_sweep_destroy(struct gang_sweep *sweep)
{
    if (!sweep)
        return;
    json_decref(sweep->trials);
    json_decref(sweep->group_by);
    json_decref(sweep->arguments);
    json_decref(sweep->carried);
    free(sweep->halving.metric);
    json_decref(sweep->parts);
    free(sweep);
}

void gang_sweep_offer_slots(struct gang_job *job, int slots)
{
    if (job->fills_cluster)
        job->roles[0].replicas = GANG_MAX(GANG_MIN(slots, GANG_MOST_TO_FILL), 1);
    if (!job->sweep || !job->sweep->slots_open)
        return;
    int useful = GANG_MIN((int)json_array_size(job->sweep->trials), GANG_MAX_TASKS);
    job->roles[0].replicas = GANG_MAX(GANG_MIN(slots, useful), 1);
}

const char *gang_goal_parse(const char *text, bool *maximize, struct gang_error *error)
{
    enum {
        PREFIX = sizeof "min:" - 1
    };
    *maximize = strncasecmp(text, "max:", PREFIX) == 0;
    if ((*maximize || strncasecmp(text, "min:", PREFIX) == 0) && text[PREFIX])
        return text + PREFIX;
    gang_fail(error, "\"%s\" does not say which way is better; write min:loss or max:accuracy",
              text);
    return NULL;
}

char *gang_sweep_describe_group(const struct gang_sweep *sweep, const json_t *trial)
{
    if (!json_object_get(trial, "rows"))
        return NULL;
    json_auto_t *key = json_copy(sweep->group_by);
    json_object_update_existing(key, json_object_get(trial, "params"));
    GANG_AUTO_BUFFER struct gang_buffer name = {0};
    gang_json_append(&name, key);
    return gang_format("the group %.200s has %s (%s)", gang_buffer_text(&name),
                       gang_count_label(gang_json_integer(trial, "rows"), "row").text,
                       gang_size_label(gang_json_integer(trial, "bytes")).text);
}
