#include "spec/serialize.h"

#include "base/json.h"
#include "base/memory.h"
#include "spec/sweep.h"

#include <stddef.h>

/* A table of these ends with one whose key is NULL. */
struct member {
    const char *key;
    size_t offset;
    enum {
        INT,
        LONG,
        REAL,
        FLAG,
        TEXT,
        JSON
    } kind;
};

#define ROLE(name, kind) {#name, offsetof(struct gang_role, name), kind}
static const struct member role_members[] = {
    ROLE(name, TEXT),
    ROLE(replicas, INT),
    ROLE(min_replicas, INT),
    ROLE(cpus, REAL),
    ROLE(memory, LONG),
    ROLE(gpus, INT),
    ROLE(service, INT),
    ROLE(on_failure, INT),
    ROLE(program.command, JSON),
    ROLE(program.env, JSON),
    ROLE(program.image, TEXT),
    ROLE(retry, INT),
    ROLE(expands, FLAG),
    ROLE(keeps_scripts, FLAG),
    ROLE(memory_is_request, FLAG),
    ROLE(memory_key, TEXT),
    {0},
};

#define JOB(name, kind) {#name, offsetof(struct gang_job, name), kind}
static const struct member job_members[] = {
    JOB(name, TEXT),
    JOB(engine, TEXT),
    JOB(success, INT),
    JOB(restarts, INT),
    JOB(timeouts.start, LONG),
    JOB(timeouts.run, LONG),
    JOB(timeouts.stall, LONG),
    JOB(timeouts.lost, LONG),
    JOB(is_literal, FLAG),
    JOB(env_templates, JSON),
    JOB(tf_config.lists_every_role, FLAG),
    JOB(tf_config.omitted_alone, FLAG),
    {0},
};

#define SWEEP(name, kind) {#name, offsetof(struct gang_sweep, name), kind}
static const struct member sweep_members[] = {
    SWEEP(trials, JSON),        SWEEP(warm, FLAG),           SWEEP(timeout, LONG),
    SWEEP(carried, JSON),       SWEEP(halving.metric, TEXT), SWEEP(halving.maximize, FLAG),
    SWEEP(halving.factor, INT), SWEEP(halving.after, INT),   {0},
};

static json_t *serialize_member(const struct member *member, const void *at)
{
    switch (member->kind) {
    case INT:
        return json_integer(*(const int *)at);
    case LONG:
        return json_integer(*(const int64_t *)at);
    case REAL:
        return json_real(*(const double *)at);
    case FLAG:
        return json_boolean(*(const bool *)at);
    case TEXT:
        return gang_json_string(*(char *const *)at);
    default:
        return json_incref(*(json_t *const *)at);
    }
}

static void deserialize_member(const struct member *member, json_t *value, void *at)
{
    switch (member->kind) {
    case INT:
        *(int *)at = (int)json_integer_value(value);
        break;
    case LONG:
        *(int64_t *)at = json_integer_value(value);
        break;
    case REAL:
        *(double *)at = json_number_value(value);
        break;
    case FLAG:
        *(bool *)at = json_is_true(value);
        break;
    case TEXT:
        if (json_is_string(value))
            gang_set_text(at, json_string_value(value));
        break;
    default:
        json_decref(*(json_t **)at);
        *(json_t **)at = json_incref(value);
    }
}

static json_t *serialize(const struct member *members, const void *object)
{
    json_t *serialized = json_object();
    for (; members->key; members++)
        json_object_set_new(serialized, members->key,
                            serialize_member(members, (const char *)object + members->offset));
    return serialized;
}

static void deserialize(const struct member *members, const json_t *serialized, void *object)
{
    for (; members->key; members++)
        deserialize_member(members, json_object_get(serialized, members->key),
                           (char *)object + members->offset);
}

json_t *gang_job_serialize(const struct gang_job *job)
{
    json_t *serialized = serialize(job_members, job), *roles = json_array();
    for (int i = 0; i < job->role_count; i++)
        json_array_append_new(roles, serialize(role_members, &job->roles[i]));
    json_object_set_new(serialized, "roles", roles);
    if (job->sweep)
        json_object_set_new(serialized, "sweep", serialize(sweep_members, job->sweep));
    return serialized;
}

struct gang_job *gang_job_deserialize(const json_t *serialized)
{
    struct gang_job *job = gang_job_create();
    const json_t *roles = json_object_get(serialized, "roles");
    deserialize(job_members, serialized, job);
    for (size_t i = 0; i < GANG_MIN(json_array_size(roles), GANG_MAX_ROLES); i++)
        deserialize(role_members, json_array_get(roles, i), gang_job_add_role(job, ""));
    if (json_object_get(serialized, "sweep"))
        deserialize(sweep_members, json_object_get(serialized, "sweep"),
                    job->sweep = gang_sweep_create());
    return job;
}
