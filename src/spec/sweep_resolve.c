#include "spec/sweep_resolve.h"

#include "base/folded_json.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/units.h"
#include "spec/command.h"

/* A gang that waits holds slots, and a sweep that waits holds none. */
enum {
    DEFAULT_START_MS = 60 * 60 * 1000
};

/* Equal trials are told apart by their order. */
static void number_repeats(json_t *trials)
{
    json_auto_t *seen = json_object();
    for (size_t i = 0; i < json_array_size(trials); i++) {
        json_auto_t *trial = gang_json_unfold(trials, i);
        const char *key = gang_json_text(trial, "key");
        json_int_t earlier = gang_json_integer(seen, key);
        json_object_set_new(seen, key, json_integer(earlier + 1));
        if (!earlier)
            continue;
        json_object_set_new(trial, "key", json_sprintf("%s#%lld", key, earlier));
        json_array_set_new(trials, i, gang_json_fold(json_incref(trial)));
    }
}

static int check_group_sizes(const struct gang_job *job, struct gang_error *error)
{
    const struct gang_role *role = &job->roles[0];
    int64_t limit = job->sweep->group_by ? gang_role_memory_limit(role) : 0;
    for (size_t i = 0; limit && i < json_array_size(job->sweep->trials); i++) {
        json_auto_t *trial = gang_json_unfold(job->sweep->trials, i);
        if (gang_json_integer(trial, "bytes") <= limit)
            continue;
        GANG_AUTO_FREE char *group = gang_sweep_describe_group(job->sweep, trial);
        return gang_fail(error,
                         "%s: %s, and a trial may use %s; raise that, or select fewer columns or "
                         "rows",
                         gang_job_place(job, role, "memory"), group, gang_size_label(limit).text);
    }
    return 0;
}

/* Refuses the keys that mean something only to a gang. In an imported job they may be the other
 * tool's defaults, which the user never wrote, so there they get only a warning. */
static int check_gang_keys(struct gang_job *job, struct gang_error *error)
{
    static const char reason[] = "has no effect in a sweep, where each trial stands alone";
    const struct gang_role *role = &job->roles[0];
    const struct {
        const char *key;
        bool is_given;
    } keys[] = {
        {"success", job->success != GANG_SUCCESS_ALL},
        {"on_failure", role->on_failure != GANG_RESTART_GANG},
        {"min_replicas", role->min_replicas > 0},
        {"snapshots", gang_job_has_set(job, NULL, "snapshots")},
    };
    for (size_t i = 0; i < GANG_COUNT(keys); i++) {
        if (!keys[i].is_given)
            continue;
        const char *place = gang_job_place(job, role, keys[i].key);
        if (!job->is_imported)
            return gang_fail(error, "%s: %s; leave it out", place, reason);
        gang_job_warn(job, "%s: %s", place, reason);
    }
    return 0;
}

static void warn_of_unused_parameters(struct gang_job *job)
{
    const struct gang_role *role = &job->roles[0];
    json_auto_t *first = gang_json_unfold(job->sweep->trials, 0);
    json_t *words = json_object_get(first, "words");
    const char *key;
    const json_t *word;
    json_object_foreach(words, key, word)
        if (!gang_command_has_key(role->program.command, key))
            gang_job_warn(job, "the command has no {%s}; trials find it only in $GANGLINE_PARAMS",
                          key);
}

int gang_sweep_resolve(struct gang_job *job, struct gang_error *error)
{
    struct gang_sweep *sweep = job->sweep;
    struct gang_role *role = &job->roles[0];
    if (job->role_count > 1)
        return gang_fail(error, "%s: a trial is one task, so a sweep takes one role and not %d",
                         gang_job_place(job, NULL, "roles"), job->role_count);
    size_t count = json_array_size(sweep->trials);
    if (count == 0 || count > GANG_MAX_TRIALS)
        return gang_fail(error, "a sweep has from 1 to %d trials, and this has %zu",
                         GANG_MAX_TRIALS, count);
    if (check_gang_keys(job, error) < 0 || check_group_sizes(job, error) < 0)
        return -1;
    if (sweep->warm && role->program.command != job->program.command)
        return gang_fail(error, "%s: a sweep of a function runs no command; leave it out",
                         gang_job_place(job, role, "command"));
    number_repeats(sweep->trials);
    warn_of_unused_parameters(job);
    if (!gang_job_has_set(job, NULL, "timeouts.start"))
        job->timeouts.start = DEFAULT_START_MS;
    sweep->slots_open = !gang_job_has_set(job, role, "replicas");
    role->replicas = GANG_MIN(role->replicas, (int)count);
    return 0;
}
