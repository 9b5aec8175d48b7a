#include "cli/job_options.h"

#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "formats/distributed_shell/flags.h"
#include "formats/tony/tony.h"
#include "host/spawn.h"
#include "spec/job_file.h"
#include "spec/override.h"

#include <string.h>

const struct gang_option gang_job_options[] = {
    {"--workers", "-n", "N", "the number of workers", "replicas"},
    {"--min-workers", NULL, "N", "go on after losses, down to this many; see docs/horovod.md",
     "min_replicas"},
    {"--on", NULL, "ENGINE", "where to run: local (the default), spark, yarn or kubernetes",
     "engine"},
    {"--name", NULL, "NAME", "the run's name; the script's by default", "name"},
    {"--cpus", NULL, "N", "CPUs for each task that is not a service", "cpus"},
    {"--memory", NULL, "SIZE", "memory for each of those, such as 4g", "memory"},
    {"--gpus", NULL, "N", "GPUs for each of those", "gpus"},
    {"--env", NULL, "NAME[=VALUE]", "a variable for every task; may be repeated", "env"},
    {"--restarts", NULL, "K", "how often to restart after a failure; 0 by default", "restarts"},
    {"--start-timeout", NULL, "TIME", "how long to wait for the whole gang; 5m by default",
     "timeouts.start"},
    {"--run-timeout", NULL, "TIME", "how long the job may run", "timeouts.run"},
    {"--stall-timeout", NULL, "TIME", "how long it may go without progress", "timeouts.stall"},
    {"--files", NULL, "PATH", "a file or folder that the tasks need; may be repeated", "files"},
    {"--image", NULL, "IMAGE", "a container image, for cluster engines", "image"},
    {"--python", NULL, "ARCHIVE", "an environment from `gangline pack`, to run in", "python"},
    {"--queue", NULL, "QUEUE", "a YARN queue", "queue"},
    {"--namespace", NULL, "NAME", "a Kubernetes namespace; the context's by default", "namespace"},
    {"--context", NULL, "NAME", "a context of your kubeconfig; the current one by default",
     "context"},
    {"--job-fd", NULL, "FD"}, /* the job, from Python */
    {"--extra-files-fd", NULL, "FD"},
    {0},
};

static const char *find_default_file(void)
{
    static const char *const names[] = {"gangline.yaml", "gangline.yml"};
    for (size_t i = 0; i < GANG_COUNT(names); i++)
        if (access(names[i], F_OK) == 0)
            return names[i];
    return NULL;
}

/* Catches `gangline run train.py` and `gangline run hostname`. */
static int check_not_a_command(const char *path, struct gang_error *error)
{
    const char *suffix = strrchr(path, '.');
    const char *interpreter = NULL;
    if (suffix && (gang_text_is(suffix, ".py") || gang_text_is(suffix, ".sh")))
        interpreter = gang_text_is(suffix, ".py") ? "python " : "sh ";
    GANG_AUTO_FREE char *program =
        access(path, F_OK) < 0 ? gang_spawn_find(path, getenv("PATH"), error) : NULL;
    if (!interpreter && !program)
        return 0;
    return gang_fail(error, "%s is not a job file; to run it, write: gangline run -- %s%s", path,
                     interpreter ? interpreter : "", path);
}

static int read_tony(struct gang_job *job, const struct gang_arguments *arguments,
                     const json_t *flags, struct gang_error *error)
{
    const char *path = gang_option_value(arguments, "--conf_file");
    if (path && arguments->operand_count)
        return gang_fail(error, "-conf_file: the job file is %s already", arguments->operands[0]);
    path = arguments->operand_count ? arguments->operands[0] : path;
    if (arguments->operand_count && !gang_tony_is_file(path))
        return gang_fail(error, "-%s: is TonY's, and %s is not TonY's XML",
                         gang_json_text_at(json_array_get(flags, 0), 0), path);
    if (!path && find_default_file())
        gang_job_warn(job, "%s is not read when TonY's flags are given", find_default_file());
    if (arguments->command && gang_option_value(arguments, "--executes"))
        return gang_fail(error, "give -executes or a command after --, and not both");
    job->is_literal = !arguments->command && !job->sweep;
    GANG_AUTO_FREE char *found = NULL;
    if (!path && gang_tony_find(job, gang_option_value(arguments, "--src_dir"), &found, error) < 0)
        return -1;
    path = path ? path : found;
    bool is_counted = gang_option_value(arguments, "--workers") ||
                      gang_option_value(arguments, "--num_containers");
    if (!path && !is_counted && !gang_option_value(arguments, "--conf"))
        return gang_fail(error,
                         "TonY's flags do not say what tasks the job has, and there is no tony.xml "
                         "here, in tony/, beside -src_dir or on the class path; name the file with "
                         "-conf_file, or for one worker give -conf tony.worker.instances=1");
    if (gang_tony_read(job, path, flags, error) < 0)
        return -1;
    if (!is_counted && job->role_count == 1 && !json_object_get(job->places, "roles.worker") &&
        gang_job_find_role(job, "worker") == 0)
        gang_job_warn(job, "%s: no tony.ROLE.instances is set, so the job is one worker",
                      gang_job_place(job, NULL, ""));
    return 0;
}

static int read_source(struct gang_job *job, const struct gang_arguments *arguments,
                       struct gang_error *error)
{
    int fd;
    if (gang_option_number(arguments, "--job-fd", &fd, error) < 0)
        return -1;
    if (fd >= 0) {
        int result =
            gang_job_read_call(job, job->sweep ? "gangline.sweep" : "gangline.run", fd, error);
        close(fd);
        return result;
    }
    json_auto_t *tony_flags = gang_tony_flags(arguments);
    if (json_array_size(tony_flags) ||
        (arguments->operand_count && gang_tony_is_file(arguments->operands[0])))
        return read_tony(job, arguments, tony_flags, error);
    if (arguments->operand_count == 0 &&
        (arguments->command || gang_shell_has_command(arguments))) {
        if (find_default_file())
            gang_job_warn(job, "%s is not read when a command is given; name it to use both",
                          find_default_file());
        return 0;
    }
    const char *path = arguments->operand_count ? arguments->operands[0] : find_default_file();
    if (!path)
        return gang_fail(error,
                         "there is no gangline.yaml here; name a job file, or give a command "
                         "as in: gangline run -n 2 -- python train.py");
    return check_not_a_command(path, error) < 0 ? -1 : gang_job_read_file(job, path, error);
}

static int apply_flags(struct gang_job *job, const struct gang_arguments *arguments,
                       struct gang_error *error)
{
    /* -n comes first, since it may add the role that the other flags apply to. */
    for (int pass = 0; pass < 2; pass++) {
        for (int i = 0; i < arguments->given_count; i++) {
            const struct gang_given *given = &arguments->given[i];
            const char *key = given->option->key;
            if (key && gang_text_is(key, "replicas") == (pass == 0) &&
                gang_job_override(job, given->spelling, key, given->value, error) < 0)
                return -1;
        }
    }
    if (!arguments->command)
        return 0;
    return gang_job_override_command(job, arguments->command, arguments->command_count, error);
}

/* From the Python package: a JSON object, from names in the task's folder to files here. */
static int read_extra_files(struct gang_job *job, const struct gang_arguments *arguments,
                            struct gang_error *error)
{
    int fd;
    if (gang_option_number(arguments, "--extra-files-fd", &fd, error) < 0)
        return -1;
    json_auto_t *files = fd >= 0 && lseek(fd, 0, SEEK_SET) == 0 ? json_loadfd(fd, 0, NULL) : NULL;
    const char *name;
    json_t *path;
    json_object_foreach(files, name, path)
        json_array_append_new(job->extra_files, json_pack("{sO ss ss}", "path", path, "name", name,
                                                          "place", "the function's modules"));
    return 0;
}

static void do_without_command(struct gang_job *job)
{
    for (int i = 0; i < job->role_count && job->tony_framework && !job->program.command; i++) {
        if (job->roles[i].program.command || !job->roles[i].replicas)
            continue;
        job->program.command = json_array();
        gang_job_warn(job, "%s: there is no command; to run it, give -executes",
                      gang_job_place(job, NULL, ""));
    }
}

static struct gang_job *make_job(const struct gang_arguments *arguments, struct gang_sweep *sweep,
                                 bool is_to_run, struct gang_error *error)
{
    struct gang_job *job = gang_job_create();
    job->sweep = sweep;
    bool is_read = read_source(job, arguments, error) == 0 &&
                   apply_flags(job, arguments, error) == 0 &&
                   gang_shell_apply(job, arguments, error) == 0 &&
                   read_extra_files(job, arguments, error) == 0;
    if (!is_to_run)
        do_without_command(job);
    if (is_read && gang_job_resolve(job, error) == 0)
        return job;
    gang_job_destroy(job);
    return NULL;
}

struct gang_job *gang_job_from_arguments(const struct gang_arguments *arguments,
                                         struct gang_sweep *sweep, struct gang_error *error)
{
    return make_job(arguments, sweep, true, error);
}

struct gang_job *gang_job_to_plan(const struct gang_arguments *arguments, struct gang_error *error)
{
    return make_job(arguments, NULL, false, error);
}

void gang_job_say_warnings(const struct gang_job *job)
{
    for (size_t i = 0; i < json_array_size(job->warnings); i++)
        gang_say("warning: %s", gang_json_text_at(job->warnings, i));
}
