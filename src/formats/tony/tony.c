/* TonY's entry in the table of formats: its flags, and which file they go with. */
#include "formats/tony/tony.h"

#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "formats/tony/find_file.h"
#include "formats/tony/read.h"
#include "formats/tony/variables.h"
#include "spec/job_file.h"

#include <fcntl.h>
#include <string.h>

const struct gang_option gang_tony_options[] = {
    {"--executes", NULL, "SCRIPT", "TonY's flags, with one dash or two; see docs/tony.md"},
    {"--task_params", NULL, "TEXT"},
    {"--python_binary_path", NULL, "PATH"},
    {"--python_venv", NULL, "ZIP"},
    {"--src_dir", NULL, "FOLDER"},
    {"--conf", NULL, "KEY=VALUE", .takes_many = true},
    {"--conf_file", NULL, "FILE"},
    {0},
};

/* Whether a job file is XML, by its name or its first character. */
static bool is_xml(const char *path)
{
    const char *suffix = strrchr(path, '.');
    if (suffix && strcasecmp(suffix, ".xml") == 0)
        return true;
    char start[64] = ""; /* pread leaves a pipe alone */
    GANG_AUTO_CLOSE int fd =
        gang_text_starts(path, "/dev/") ? -1 : open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0 || pread(fd, start, sizeof start - 1, 0) <= 0)
        return false;
    const char *first = start + strspn(start, "\xef\xbb\xbf \t\r\n");
    return first[0] == '<' && first[1] != '<';
}

/* The first of TonY's flags that was given, or NULL. */
static const struct gang_option *find_first_flag(const struct gang_arguments *arguments)
{
    for (int i = 0; i < arguments->given_count; i++)
        if (gang_option_is_in(arguments->given[i].option, gang_tony_options))
            return arguments->given[i].option;
    return NULL;
}

static bool claims_arguments(const struct gang_arguments *arguments)
{
    return find_first_flag(arguments) ||
           (arguments->operand_count && is_xml(arguments->operands[0]));
}

/* Sets *path, which the caller frees, to the job's file, or to NULL if it has none. */
static int choose_file(struct gang_job *job, const struct gang_arguments *arguments, char **path,
                       struct gang_error *error)
{
    const char *named = gang_option_value(arguments, "--conf_file");
    if (named && arguments->operand_count)
        return gang_fail(error, "-conf_file: the job file is %s already", arguments->operands[0]);
    if (arguments->operand_count) {
        named = arguments->operands[0];
        const struct gang_option *flag = find_first_flag(arguments);
        if (flag && !is_xml(named))
            return gang_fail(error, "%s: is TonY's, and %s is not TonY's XML",
                             flag->name + strlen("-"), named);
    }
    if (named) {
        gang_set_text(path, named);
        return 0;
    }
    const char *own_file = gang_job_file_find_default();
    if (own_file)
        gang_job_warn(job, "%s is not read when TonY's flags are given", own_file);
    return gang_tony_find(job, gang_option_value(arguments, "--src_dir"), path, error);
}

static int read_arguments(struct gang_job_source *source, struct gang_job *job,
                          struct gang_error *error)
{
    const struct gang_arguments *arguments = source->arguments;
    if (arguments->command && gang_option_value(arguments, "--executes"))
        return gang_fail(error, "give -executes or a command after --, and not both");
    GANG_AUTO_FREE char *path = NULL;
    if (choose_file(job, arguments, &path, error) < 0)
        return -1;
    bool is_counted = gang_option_value(arguments, "--workers") ||
                      gang_option_value(arguments, "--num_containers");
    if (!path && !is_counted && !gang_option_value(arguments, "--conf"))
        return gang_fail(error,
                         "TonY's flags do not say what tasks the job has, and there is no tony.xml "
                         "here, in tony/, beside -src_dir or on the class path; name the file with "
                         "-conf_file, or for one worker give -conf tony.worker.instances=1");

    const char *framework;
    if (gang_tony_read(job, path, arguments, &framework, error) < 0)
        return -1;
    json_object_set_new(source->notes, "framework", json_string(framework));
    job->is_literal = !arguments->command && !job->sweep;
    job->wording.add_command = "give -executes, or set tony.containers.command";

    bool has_only_workers = job->role_count == 1 && gang_job_find_role(job, "worker") == 0;
    if (!is_counted && has_only_workers && !json_object_get(job->places, "roles.worker"))
        gang_job_warn(job, "%s: no tony.ROLE.instances is set, so the job is one worker",
                      gang_job_place(job, NULL, ""));
    return 0;
}

/* TonY's command is usually in its flags, so `plan` accepts a file that has none. */
static void do_without_command(struct gang_job *job)
{
    for (int i = 0; i < job->role_count && !job->program.command; i++) {
        if (job->roles[i].program.command || !job->roles[i].replicas)
            continue;
        job->program.command = json_array();
        gang_job_warn(job, "%s: there is no command; to run it, give -executes",
                      gang_job_place(job, NULL, ""));
    }
}

static int before_resolve(const struct gang_job_source *source, struct gang_job *job,
                          struct gang_error *error)
{
    if (!source->is_to_run)
        do_without_command(job);
    return 0;
}

static void after_resolve(const struct gang_job_source *source, struct gang_job *job)
{
    for (int i = 0; i < job->role_count; i++)
        job->roles[i].memory_key = gang_format("tony.%s.memory", job->roles[i].name);
    if (!job->sweep) /* a trial is part of no cluster */
        gang_tony_add_variables(job, gang_json_text(source->notes, "framework"));
}

const struct gang_format gang_tony_format = {
    .claims_arguments = claims_arguments,
    .read_arguments = read_arguments,
    .before_resolve = before_resolve,
    .after_resolve = after_resolve,
};
