/* What can be said of a Kubeflow job only once the flags are applied and its engine is known. */
#include "formats/kubeflow/element.h"
#include "formats/kubeflow/kubeflow.h"

#include "base/json.h"
#include "base/text.h"
#include "spec/command.h"

#include <string.h>

int gang_kubeflow_check_command(const struct gang_job *job, const struct gang_role *role,
                                struct gang_error *error)
{
    const json_t *container =
        json_array_get(json_object_get(json_object_get(role->template, "spec"), "containers"), 0);
    const char *first = gang_json_text_at(role->program.command, 0);
    if (!container || json_array_size(json_object_get(container, "command")) ||
        (*first && *first != '-'))
        return 0;
    return gang_fail(
        error,
        "%s: what the %s runs is known only to its image, and Gangline must start it itself; "
        "add the line `command: [python, train.py]` to the container, with the words that this "
        "prints: "
        "docker inspect -f '{{json .Config.Entrypoint}}%s' %s",
        gang_job_place(job, role, "command"), role->name, *first ? "" : " {{json .Config.Cmd}}",
        role->program.image ? role->program.image : "IMAGE");
}

static void warn_of_kept_placeholders(struct gang_job *job, const struct gang_role *role)
{
    for (size_t i = 0; i < json_array_size(role->program.command); i++) {
        const char *word = gang_json_text_at(role->program.command, i);
        if (!gang_command_keeps_word(job, role, word))
            continue;
        for (const char *const *name = GANG_WORDS("{role}", "{index}", "{rank}", "{port}"); *name;
             name++) {
            const char *found = strstr(word, *name);
            if (found && (found == word || found[-1] != '$'))
                gang_job_warn(job,
                              "%s: %s stays as it is in a script, as under the operator; for "
                              "Gangline's value, give the script \"%s\" as an argument",
                              gang_job_place(job, role, "command"), *name, *name);
        }
    }
}

/* YARN has one size for a container, which it both makes room for and enforces. */
static void warn_of_request(struct gang_job *job, const struct gang_role *role)
{
    if (role->memory_is_request && gang_text_is(job->engine, "yarn"))
        gang_job_warn(job,
                      "%s: YARN kills a container that outgrows its size, which is this request; "
                      "for a larger one, set limits.memory",
                      gang_job_place(job, role, "memory"));
}

void gang_kubeflow_warn(struct gang_job *job)
{
    static const char format[] = "%s: has no meaning on the %s engine";
    for (int i = 0; job->kubeflow && i < job->role_count; i++) {
        warn_of_kept_placeholders(job, &job->roles[i]);
        warn_of_request(job, &job->roles[i]);
    }
    if (gang_text_is(job->engine, "kubernetes"))
        return;
    for (size_t i = 0; i < json_array_size(job->pod_only); i++)
        gang_job_warn(job, format, gang_json_text_at(job->pod_only, i), job->engine);
    /* YARN would take them for its own node labels. */
    for (int i = 0; job->kubeflow && gang_text_is(job->engine, "yarn") && i < job->role_count;
         i++) {
        if (json_object_size(job->roles[i].program.labels))
            gang_job_warn(job, format, gang_job_place(job, &job->roles[i], "labels"), job->engine);
        json_object_clear(job->roles[i].program.labels);
    }
}
