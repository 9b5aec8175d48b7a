#include "spec/serialize.h"

#include "base/memory.h"
#include "spec/json_tables.h"
#include "spec/sweep.h"

/* Leaves out each member that is NULL. */
static json_t *serialize(const struct gang_member *table, const void *owner)
{
    json_t *serialized = json_object();
    for (const struct gang_member *member = table; member->name; member++) {
        json_auto_t *value = gang_member_value(member, owner);
        if (!json_is_null(value))
            json_object_set(serialized, member->name, value);
    }
    return serialized;
}

static void set_member(const struct gang_member *member, void *owner, json_t *value)
{
    void *target = (char *)owner + member->offset;
    switch (member->type) {
    case GANG_MEMBER_INT:
        *(int *)target = (int)json_integer_value(value);
        break;
    case GANG_MEMBER_INT64:
        *(int64_t *)target = json_integer_value(value);
        break;
    case GANG_MEMBER_DOUBLE:
        *(double *)target = json_number_value(value);
        break;
    case GANG_MEMBER_BOOL:
        *(bool *)target = json_is_true(value);
        break;
    case GANG_MEMBER_TEXT:
        if (json_is_string(value))
            gang_set_text(target, json_string_value(value));
        break;
    case GANG_MEMBER_JSON:
        json_decref(*(json_t **)target);
        *(json_t **)target = json_incref(value);
        break;
    default: /* the caller sees to the roles and the sweep */
        break;
    }
}

static void deserialize(const struct gang_member *table, const json_t *serialized, void *owner)
{
    for (const struct gang_member *member = table; member->name; member++)
        set_member(member, owner, json_object_get(serialized, member->name));
}

json_t *gang_job_serialize(const struct gang_job *job)
{
    json_t *serialized = serialize(gang_job_members, job);
    json_t *roles = json_array();
    for (int i = 0; i < job->role_count; i++)
        json_array_append_new(roles, serialize(gang_role_members, &job->roles[i]));
    json_object_set_new(serialized, "roles", roles);
    if (job->sweep)
        json_object_set_new(serialized, "sweep", serialize(gang_sweep_members, job->sweep));
    return serialized;
}

struct gang_job *gang_job_deserialize(const json_t *serialized)
{
    struct gang_job *job = gang_job_create();
    deserialize(gang_job_members, serialized, job);
    const json_t *roles = json_object_get(serialized, "roles");
    for (size_t i = 0; i < GANG_MIN(json_array_size(roles), GANG_MAX_ROLES); i++)
        deserialize(gang_role_members, json_array_get(roles, i), gang_job_add_role(job, ""));
    const json_t *sweep = json_object_get(serialized, "sweep");
    if (sweep) {
        job->sweep = gang_sweep_create();
        deserialize(gang_sweep_members, sweep, job->sweep);
    }
    return job;
}
