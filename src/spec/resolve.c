/* A job's defaults, and the checks that span several keys. */
#include "spec/job.h"

#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "spec/command.h"
#include "spec/store_url.h"
#include "spec/sweep_resolve.h"

#include <ctype.h>
#include <string.h>

/* Drops the roles of no replicas, keeping the others in order. */
static void drop_empty_roles(struct gang_job *job)
{
    int kept = 0;
    for (int i = 0; i < job->role_count; i++) {
        struct gang_role *role = &job->roles[i];
        if (role->replicas > 0) {
            job->roles[kept++] = *role;
            continue;
        }
        gang_job_warn(job, "%s: is 0, so there is no %s", gang_job_place(job, role, "replicas"),
                      role->name);
        gang_role_destroy(role);
    }
    job->role_count = kept;
}

static void inherit(struct gang_program *program, const struct gang_program *from)
{
    if (!program->command)
        program->command = json_incref(from->command);
    if (!program->image && from->image)
        gang_set_text(&program->image, from->image);
    json_object_update_missing(program->env, from->env);
    json_object_update_missing(program->labels, from->labels);
}

/* TensorFlow's benchmark does not read TF_CONFIG, and with no flags each copy trains alone. */
static void warn_of_unconnected(struct gang_job *job, const struct gang_role *role)
{
    GANG_AUTO_BUFFER struct gang_buffer line = {0};
    gang_command_print(&line, role->program.command);
    const char *text = gang_buffer_text(&line);
    if (gang_job_task_count(job) == 1 || job->sweep || gang_job_find_role(job, "worker") < 0 ||
        (!strstr(text, "tf_cnn_benchmarks.py") && !strstr(text, "--variable_update")) ||
        strstr(text, "--worker_hosts") || strstr(text, "horovod") || strstr(text, "launcher.py"))
        return;
    gang_job_warn(job,
                  "%s: a script like tf_cnn_benchmarks.py takes its cluster from flags, so each "
                  "task would train "
                  "alone; %sadd \"--job_name={role}\" \"--task_index={index}\" %s"
                  "\"--worker_hosts={hosts:worker}\"",
                  gang_job_place(job, role, "command"),
                  job->is_literal ? "give the command after -- instead, and " : "",
                  gang_job_find_role(job, "ps") < 0 ? "" : "\"--ps_hosts={hosts:ps}\" ");
}

static void warn_of_role(struct gang_job *job, const struct gang_role *role)
{
    warn_of_unconnected(job, role);
    if (role->min_replicas && (role->service || job->sweep))
        gang_job_warn(job, "%s: ignored: only a gang's ranks are elastic",
                      gang_job_place(job, role, "min_replicas"));
    if (role->on_failure == GANG_RESTART_TASK && job->restarts == 0 && !job->sweep)
        gang_job_warn(job, "%s: restarts nothing while \"%s\" is 0",
                      gang_job_place(job, role, "on_failure"), job->wording.restarts);
    if (role->gpus != gang_role_gpus(role))
        gang_job_warn(job, "%s: ignored: the job's env sets CUDA_VISIBLE_DEVICES",
                      gang_job_place(job, role, "gpus"));
    const char *meant = gang_role_guess(role->name);
    if (meant)
        gang_job_warn(job, "%s: TensorFlow knows no such role; did you mean \"%s\"?",
                      gang_job_place(job, role, ""), meant);
}

static int resolve_role(struct gang_job *job, struct gang_role *role, struct gang_error *error)
{
    role->service = gang_role_is(role, GANG_SERVES);
    inherit(&role->program, &job->program);
    if (!role->program.command)
        return gang_fail(error, "%s: the %s has no command; %s", gang_job_place(job, role, ""),
                         role->name, job->wording.add_command);
    if (gang_command_check(job, role, error) < 0)
        return gang_fail(error, "%s: %s", gang_job_place(job, role, "command"), error->text);

    const struct gang_role *leader = gang_job_leader(job);
    if (gang_role_is(role, GANG_LEADS) && role->replicas > 1)
        return gang_fail(error, "%s: a job has one %s, not %d; make the others workers",
                         gang_job_place(job, role, "replicas"), role->name, role->replicas);
    if (gang_role_is(role, GANG_LEADS) && !role->service && role != leader)
        return gang_fail(error, "%s: a job has a chief or a master, not both; remove one",
                         gang_job_place(job, role, ""));

    if (role->min_replicas > role->replicas)
        return gang_fail(error, "%s: %d is more than the role's %d replicas; lower it",
                         gang_job_place(job, role, "min_replicas"), role->min_replicas,
                         role->replicas);
    if (role->min_replicas && job->success == GANG_SUCCESS_CHIEF)
        return gang_fail(error, "%s: an elastic job may lose its chief, so it needs %s",
                         gang_job_place(job, role, "min_replicas"), job->wording.success_all);
    warn_of_role(job, role);
    return 0;
}

/* Names a job after its script ("python -u src/train.py" gives "train"), or else its program. */
static void name_after_command(struct gang_job *job, const json_t *command)
{
    GANG_AUTO_BUFFER struct gang_buffer line = {0};
    gang_command_print(&line, command);
    GANG_AUTO_FREE char *words = gang_format("%s", gang_buffer_text(&line));
    const char *chosen = NULL;
    char *rest;
    for (char *word = strtok_r(words, " \n'", &rest); word; word = strtok_r(NULL, " \n'", &rest)) {
        const char *suffix = strrchr(word, '.');
        bool script = suffix && (gang_text_is(suffix, ".py") || gang_text_is(suffix, ".sh"));
        if (script || !chosen)
            chosen = strrchr(word, '/') ? strrchr(word, '/') + 1 : word;
        if (script)
            break;
    }
    int length = 0;
    while (
        chosen && length < GANG_MAX_NAME &&
        (isalnum((unsigned char)chosen[length]) || chosen[length] == '_' || chosen[length] == '-'))
        length++;
    job->name = length ? gang_format("%.*s", length, chosen) : gang_format("job");
}

int gang_job_resolve(struct gang_job *job, struct gang_error *error)
{
    if (job->role_count == 0)
        gang_job_add_role(job, "worker");
    drop_empty_roles(job);
    if (!gang_job_leader(job))
        return gang_fail(error,
                         "%s: there is no task to wait for, since services are stopped when the "
                         "others are done; %s",
                         gang_job_place(job, NULL, "roles"), job->wording.add_worker);
    if (gang_job_task_count(job) > GANG_MAX_TASKS)
        return gang_fail(error, "%s: %d tasks are more than the limit of %d",
                         gang_job_place(job, NULL, "roles"), gang_job_task_count(job),
                         GANG_MAX_TASKS);

    bool command_used = false;
    for (int i = 0; i < job->role_count; i++) {
        command_used = command_used || !job->roles[i].program.command;
        if (resolve_role(job, &job->roles[i], error) < 0)
            return -1;
    }
    if (gang_job_has_set(job, NULL, "command") && job->program.command && !command_used)
        gang_job_warn(job, "%s: ignored: every role has a command of its own",
                      gang_job_place(job, NULL, "command"));

    const char *engine;
    const json_t *section;
    json_object_foreach(job->sections, engine, section)
        if (!gang_text_is(engine, job->engine))
            gang_job_warn(job, "%s: ignored: the job runs on the %s engine",
                          gang_job_place(job, NULL, engine), job->engine);

    if (gang_store_check(job, error) < 0)
        return -1;
    if (!job->name)
        name_after_command(job, gang_job_leader(job)->program.command);
    return job->sweep ? gang_sweep_resolve(job, error) : 0;
}
