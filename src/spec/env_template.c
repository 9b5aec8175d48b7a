#include "spec/env_template.h"

void gang_job_add_env_templates(struct gang_job *job, const struct gang_env_template *table)
{
    for (const struct gang_env_template *entry = table; entry->name; entry++) {
        json_t *stored = json_pack("{ss ss}", "name", entry->name, "value", entry->value);
        if (entry->only_for)
            json_object_set_new(stored, "only_for", json_string(entry->only_for));
        json_array_append_new(job->env_templates, stored);
    }
}

struct gang_env_template gang_job_env_template(const struct gang_job *job, size_t index)
{
    const json_t *stored = json_array_get(job->env_templates, index);
    return (struct gang_env_template){
        .name = json_string_value(json_object_get(stored, "name")),
        .value = json_string_value(json_object_get(stored, "value")),
        .only_for = json_string_value(json_object_get(stored, "only_for")),
    };
}
