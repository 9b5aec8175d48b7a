#include "spec/sweep.h"

#include "base/json.h"
#include "base/memory.h"

#include <malloc.h>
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

void gang_sweep_compact(struct gang_sweep *sweep)
{
    /* All are freed before any text is kept, or the texts would be strewn over all their pages. */
    struct gang_buffer texts = {0};
    size_t count = json_array_size(sweep->trials);
    for (size_t i = 0; i < count; i++) {
        GANG_AUTO_FREE char *text =
            gang_must(json_dumps(json_array_get(sweep->trials, i), JSON_COMPACT));
        gang_buffer_append(&texts, text, strlen(text) + 1);
    }
    json_array_clear(sweep->trials);
    malloc_trim(0);
    const char *next = gang_must(texts.failed ? NULL : texts.data);
    for (size_t i = 0; i < count; i++, next += strlen(next) + 1)
        json_array_append_new(sweep->trials, json_string(next));
    gang_buffer_free(&texts);
    malloc_trim(0);
}

json_t *gang_sweep_trial(const struct gang_sweep *sweep, int index)
{
    json_t *trial = json_array_get(sweep->trials, (size_t)index);
    if (json_is_string(trial))
        return json_loads(json_string_value(trial), JSON_ALLOW_NUL, NULL);
    return json_incref(trial);
}
