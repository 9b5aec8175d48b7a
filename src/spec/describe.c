/* A job as `plan --json` and the journal give it. spec/json_tables.c says what is shown, and how.
 */
#include "spec/job.h"

#include "base/folded_json.h"
#include "base/json.h"
#include "base/memory.h"
#include "spec/json_tables.h"
#include "spec/store_url.h"
#include "spec/sweep.h"

#include <string.h>

static json_t *describe(const struct gang_member *table, const void *owner);

static json_t *list_keys(json_t *object)
{
    json_t *keys = json_array();
    const char *key;
    const json_t *value;
    json_object_foreach(object, key, value)
        json_array_append_new(keys, json_string(key));
    return keys;
}

static json_t *describe_trials(const json_t *trials)
{
    json_t *described = json_array();
    for (size_t i = 0; i < json_array_size(trials); i++) {
        json_t *trial = gang_json_unfold(trials, i);
        json_object_del(trial, "words");
        json_object_del(trial, "is_plain");
        json_array_append_new(described, gang_json_fold(trial));
    }
    return described;
}

/* A whole number is written without a fraction, even if its member is a double. */
static json_t *describe_positive(json_t *value)
{
    double number = json_number_value(value);
    if (number <= 0)
        return json_null();
    if (json_is_real(value) && number == (double)(int64_t)number)
        return json_integer((int64_t)number);
    return json_incref(value);
}

static json_t *describe_url(const json_t *value)
{
    if (!json_is_string(value))
        return NULL;
    GANG_AUTO_FREE char *shown = gang_store_redact(json_string_value(value));
    return gang_json_string(shown);
}

/* A new reference, or NULL to leave the member out. */
static json_t *apply_view(const struct gang_member *member, json_t *value)
{
    json_int_t number = json_is_true(value) ? 1 : json_integer_value(value);
    switch (member->view) {
    case GANG_VIEW_IF_SET:
        return json_is_null(value) || json_is_false(value) ? NULL : json_incref(value);
    case GANG_VIEW_POSITIVE:
        return describe_positive(value);
    case GANG_VIEW_COUNT:
        return json_integer(GANG_MAX(number, 0));
    case GANG_VIEW_BOOLEAN:
        return json_boolean(number);
    case GANG_VIEW_SECONDS:
        return number ? json_real((double)number / 1000) : json_null();
    case GANG_VIEW_CHOICE:
        return json_string(member->choices[number]);
    case GANG_VIEW_NAMES_ONLY:
        return list_keys(value);
    case GANG_VIEW_REDACTED:
        return describe_url(value);
    case GANG_VIEW_TRIALS:
        return describe_trials(value);
    default:
        return json_incref(value);
    }
}

static json_t *describe_roles(const struct gang_job *job)
{
    json_t *roles = json_object();
    for (int i = 0; i < job->role_count; i++)
        json_object_set_new(roles, job->roles[i].name, describe(gang_role_members, &job->roles[i]));
    return roles;
}

static json_t *describe_sweep(const struct gang_job *job)
{
    if (!job->sweep)
        return json_null();
    json_t *sweep = describe(gang_sweep_members, job->sweep);
    if (!job->sweep->group_by)
        json_object_del(sweep, "group_by");
    if (!job->sweep->halving.metric)
        json_object_set_new(sweep, "halving", json_null());
    json_object_set_new(json_object_get(sweep, "identity"), "version",
                        json_integer(GANG_IDENTITY_VERSION));
    return sweep;
}

static json_t *get_value(const struct gang_member *member, const void *owner)
{
    if (member->type == GANG_MEMBER_ROLES)
        return describe_roles(owner);
    if (member->type == GANG_MEMBER_SWEEP)
        return describe_sweep(owner);
    return gang_member_value(member, owner);
}

/* Sets "key" or "outer.key", and takes over `value`. */
static void set_at(json_t *object, const char *path, json_t *value)
{
    const char *dot = strchr(path, '.');
    if (!dot) {
        json_object_set_new(object, path, value);
        return;
    }
    GANG_AUTO_FREE char *outer = gang_format("%.*s", (int)(dot - path), path);
    json_object_set_new(gang_json_within(object, outer), dot + 1, value);
}

static json_t *describe(const struct gang_member *table, const void *owner)
{
    json_t *description = json_object();
    for (const struct gang_member *member = table; member->name; member++) {
        if (!member->described_as)
            continue;
        json_auto_t *value = get_value(member, owner);
        json_t *shown = apply_view(member, value);
        if (shown)
            set_at(description, member->described_as, shown);
    }
    return description;
}

json_t *gang_job_describe(const struct gang_job *job)
{
    return describe(gang_job_members, job);
}
