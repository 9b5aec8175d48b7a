#include "tune/knobs.h"

#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "engine/type.h"
#include "host/cgroup.h"

#include <math.h>
#include <sched.h>

static const char *const variables[GANG_KNOBS] = {
    [GANG_KNOB_ONEDNN] = "TF_ENABLE_ONEDNN_OPTS",
    [GANG_KNOB_INTRA] = "TF_NUM_INTRAOP_THREADS",
    [GANG_KNOB_INTER] = "TF_NUM_INTEROP_THREADS",
    [GANG_KNOB_BLOCKTIME] = "KMP_BLOCKTIME",
};

static int find_workers(const struct gang_job *job)
{
    int index = gang_job_find_role(job, "worker");
    return index >= 0 ? index : (int)(gang_job_leader(job) - job->roles);
}

static bool is_set(const struct gang_job *job, const char *variable)
{
    return json_object_get(job->roles[find_workers(job)].program.env, variable) ||
           (gang_job_engine(job)->traits.is_local && getenv(variable));
}

static int count_local_cpus(void)
{
    cpu_set_t own;
    int count = sched_getaffinity(0, sizeof own, &own) < 0 ? 1 : CPU_COUNT(&own);
    double quota = gang_cgroup_cpu_quota().cpus;
    return quota > 0 ? GANG_MIN(count, (int)ceil(quota)) : count;
}

void gang_knobs_discover(const struct gang_job *job, struct gang_search *search)
{
    const struct gang_role *workers = &job->roles[find_workers(job)];
    bool is_local = gang_job_engine(job)->traits.is_local;
    int users = 0;
    for (int i = 0; i < job->role_count; i++)
        users += gang_role_is(&job->roles[i], GANG_OBSERVES) ? 0 : job->roles[i].replicas;
    int share = is_local ? count_local_cpus() / GANG_MAX(users, 1) : 1;
    search->cpus = GANG_MAX(workers->cpus > 0 ? (int)ceil(workers->cpus) : share, 1);
    for (int knob = 0; knob < GANG_KNOBS; knob++)
        search->is_fixed[knob] = variables[knob] && is_set(job, variables[knob]);
    search->is_fixed[GANG_KNOB_SPLIT] = workers->gpus > 0 || gang_role_is(workers, GANG_LEADS);
    search->is_fixed[GANG_KNOB_INTER] |= gang_job_find_role(job, "ps") >= 0; /* it may deadlock */
}

json_t *gang_knobs_describe(const int knobs[GANG_KNOBS], const struct gang_job *job)
{
    json_t *keys = json_object();
    const struct gang_role *workers = &job->roles[find_workers(job)];
    int split = knobs[GANG_KNOB_SPLIT];
    if (split != GANG_KNOB_UNSET)
        json_object_set_new(
            gang_json_within(keys, "roles"), workers->name,
            json_pack("{si so*}", "replicas", workers->replicas * split, "cpus",
                      workers->cpus > 0 ? json_integer((int)ceil(workers->cpus) / split) : NULL));
    for (int knob = 0; knob < GANG_KNOBS; knob++)
        if (variables[knob] && knobs[knob] != GANG_KNOB_UNSET)
            json_object_set_new(gang_json_within(keys, "env"), variables[knob],
                                json_sprintf("%d", knobs[knob]));
    if (knobs[GANG_KNOB_INTRA] != GANG_KNOB_UNSET && !is_set(job, "OMP_NUM_THREADS"))
        json_object_set_new(gang_json_within(keys, "env"), "OMP_NUM_THREADS",
                            json_sprintf("%d", knobs[GANG_KNOB_INTRA]));
    return keys;
}

void gang_knobs_apply(const int knobs[GANG_KNOBS], struct gang_job *job)
{
    json_auto_t *keys = gang_knobs_describe(knobs, job);
    for (struct gang_role *role = job->roles; role < job->roles + job->role_count; role++) {
        const json_t *shape = json_object_get(json_object_get(keys, "roles"), role->name);
        role->replicas = gang_json_int_or(shape, "replicas", role->replicas);
        role->cpus = json_object_get(shape, "cpus") ? gang_json_number(shape, "cpus") : role->cpus;
        json_object_update_missing(role->program.env, json_object_get(keys, "env"));
    }
}

void gang_knobs_spell(const json_t *keys, struct gang_buffer *out)
{
    const char *name;
    const json_t *value;
    gang_buffer_clear(out);
    json_object_foreach(json_object_get(keys, "roles"), name, value)
        gang_buffer_print(out, "-n %d", gang_json_int_or(value, "replicas", 1));
    json_object_foreach(json_object_get(keys, "env"), name, value)
        gang_buffer_print(out, "%s%s=%s", out->size ? " " : "", name, json_string_value(value));
    if (out->size == 0)
        gang_buffer_print(out, "as it is");
}

void gang_knobs_print(const json_t *keys)
{
    const char *name, *key;
    json_t *value, *shape;
    json_object_foreach(json_object_get(keys, "roles"), name, shape) {
        printf("roles:\n  %s:\n", name);
        json_object_foreach(shape, key, value)
            printf("    %s: %lld\n", key, json_integer_value(value));
    }
    if (json_object_get(keys, "env"))
        printf("env:\n");
    json_object_foreach(json_object_get(keys, "env"), name, value)
        printf("  %s: \"%s\"\n", name, json_string_value(value));
}

void gang_knobs_print_flags(const json_t *keys)
{
    const char *name;
    json_t *value;
    json_object_foreach(json_object_get(keys, "roles"), name, value) {
        printf(" -n %d", gang_json_int_or(value, "replicas", 1));
        if (json_object_get(value, "cpus"))
            printf(" --cpus %d", gang_json_int_or(value, "cpus", 1));
    }
    json_object_foreach(json_object_get(keys, "env"), name, value)
        printf(" --env %s=%s", name, json_string_value(value));
    printf("\n");
}
