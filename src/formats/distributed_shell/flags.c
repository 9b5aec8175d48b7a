#include "formats/distributed_shell/flags.h"

#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "formats/hadoop_values.h"
#include "spec/override.h"
#include "spec/settings.h"

#include <string.h>

const struct gang_option gang_shell_options[] = {
    {"--shell_command", NULL, "TEXT", "the distributed shell's flags, likewise; see docs/yarn.md"},
    {"--shell_script", NULL, "FILE"},
    {"--shell_args", NULL, "TEXT", .takes_many = true},
    {"--shell_env", NULL, "NAME=VALUE", .key = GANG_HADOOP_ENV_KEY, .takes_many = true},
    {"--container_env", NULL, "NAME=VALUE", .key = GANG_HADOOP_ENV_KEY, .takes_many = true},
    {"--num_containers", NULL, "N", .key = "replicas"},
    {"--container_resources", NULL, "NAME=N,..."},
    {"--container_memory", NULL, "MIB"},
    {"--container_vcores", NULL, "N", .key = "cpus"},
    {"--master_memory", NULL, "MIB"},
    {"--node_label_expression", NULL, "LABEL"},
    {"--localize_files", NULL, "PATH,..."},
    {"--appname", NULL, "NAME", .key = "name"},
    {"--master_resources", NULL, "NAME=N,..."},
    {"--timeout", NULL, "MS"},
    /* These are taken, and have no effect. */
    {"--debug"},
    {"--keep_containers_across_application_attempts"},
    {"--application_tags", NULL, "TEXT"},
    {"--attempt_failures_validity_interval", NULL, "MS"},
    {"--container_max_retries", NULL, "N"},
    {"--container_resource_profile", NULL, "NAME"},
    {"--container_retry_policy", NULL, "N"},
    {"--container_type", NULL, "NAME"},
    {"--log_properties", NULL, "FILE"},
    {"--placement_spec", NULL, "TEXT"},
    {"--sidecar_tensorboard_log_dir", NULL, "PATH"},
    {"--jar", NULL, "FILE"},
    {"--master_vcores", NULL, "N"},
    {"--priority", NULL, "N"},
    {"--hdfs_classpath", NULL, "PATH"},
    {0},
};

bool gang_shell_has_command(const struct gang_arguments *arguments)
{
    return gang_option_value(arguments, "--shell_command") ||
           gang_option_value(arguments, "--shell_script");
}

static bool is_bare_number(const char *text)
{
    return !text[strspn(text, "0123456789")];
}

/* A bare number counts MiB. */
static char *as_size(const char *text)
{
    return gang_format("%s%s", text, is_bare_number(text) ? "m" : "");
}

/* Splits NAME=VALUE. Returns our key for that resource, or NULL. */
static const char *find_resource(const char *pair, const char **value)
{
    static const struct {
        const char *theirs, *ours;
    } names[] = {
        {"memory-mb=", "memory"}, {"memory=", "memory"},       {"vcores=", "cpus"},
        {"yarn.io/gpu=", "gpus"}, {"nvidia.com/gpu=", "gpus"},
    };
    for (size_t i = 0; i < GANG_COUNT(names); i++) {
        if (strncasecmp(pair, names[i].theirs, strlen(names[i].theirs)) == 0) {
            *value = pair + strlen(names[i].theirs);
            return names[i].ours;
        }
    }
    return NULL;
}

static int set_memory(struct gang_job *job, const char *flag, const char *value,
                      struct gang_error *error)
{
    GANG_AUTO_FREE char *size = as_size(value);
    return gang_job_override(job, flag, "memory", size, error);
}

static int set_master_memory(struct gang_job *job, const char *flag, const char *value,
                             struct gang_error *error)
{
    GANG_AUTO_FREE char *size = as_size(value);
    return gang_job_set_in_section(job, flag, "yarn", "master_memory", size, error);
}

static int set_resource(struct gang_job *job, const struct gang_given *given, const char *pair,
                        struct gang_error *error)
{
    const char *flag = given->spelling;
    const char *value = NULL;
    const char *key = find_resource(pair, &value);
    if (!key)
        return gang_fail(error,
                         "%s: \"%s\" is not one that Gangline asks for; write "
                         "memory-mb=N,vcores=N,yarn.io/gpu=N",
                         flag, pair);
    bool is_memory = gang_text_is(key, "memory");
    if (gang_text_is(given->option->name, "--master_resources")) {
        if (is_memory)
            return set_master_memory(job, flag, value, error);
        gang_job_warn(job, "%s: %s has no effect", flag, pair);
        return 0;
    }
    if (is_memory)
        return set_memory(job, flag, value, error);
    return gang_job_override(job, flag, key, value, error);
}

/* The list may stand in square brackets. */
static int set_resources(struct gang_job *job, const struct gang_given *given,
                         struct gang_error *error)
{
    const char *start = given->value + (*given->value == '[');
    GANG_AUTO_FREE char *list = gang_format("%.*s", (int)strcspn(start, "]"), start);
    json_auto_t *pairs = gang_hadoop_split(list);
    for (size_t i = 0; i < json_array_size(pairs); i++)
        if (set_resource(job, given, gang_json_text_at(pairs, i), error) < 0)
            return -1;
    return 0;
}

static void add_files(struct gang_job *job, const struct gang_given *given)
{
    json_auto_t *paths = gang_hadoop_split(given->value);
    for (size_t i = 0; i < json_array_size(paths); i++)
        json_array_append_new(job->extra_files,
                              json_pack("{sO sb ss}", "path", json_array_get(paths, i), "is_flat",
                                        true, "place", given->spelling));
}

/* With two dashes or a unit, the user more likely meant a flag of Gangline's. */
static int set_timeout(struct gang_job *job, const struct gang_given *given,
                       struct gang_error *error)
{
    if (!is_bare_number(given->value) || gang_text_starts(given->spelling, "--"))
        return gang_fail(
            error, "-timeout is the distributed shell's, in milliseconds; ours is --run-timeout");
    GANG_AUTO_FREE char *time = gang_format("%sms", given->value);
    return gang_job_override(job, given->spelling, "timeouts.run", time, error);
}

static int apply_one(struct gang_job *job, const struct gang_given *given, struct gang_error *error)
{
    const char *name = given->option->name + strlen("--");
    if (given->option->key || gang_text_starts(name, "shell_"))
        return 0; /* it is applied with Gangline's own flags, or by set_command */
    if (gang_text_is_among(name, "container_resources master_resources"))
        return set_resources(job, given, error);
    if (gang_text_is(name, "container_memory"))
        return set_memory(job, given->spelling, given->value, error);
    if (gang_text_is(name, "timeout"))
        return set_timeout(job, given, error);
    if (gang_text_is(name, "master_memory"))
        return set_master_memory(job, given->spelling, given->value, error);
    if (gang_text_is(name, "node_label_expression"))
        return gang_job_set_in_section(job, given->spelling, "yarn", "label", given->value, error);
    if (gang_text_is(name, "localize_files"))
        add_files(job, given);
    else
        gang_job_warn(job, "%s: has no effect", given->spelling);
    return 0;
}

/* Joins the command and its arguments with spaces for bash to read, as the distributed shell does.
 */
static int set_command(struct gang_job *job, const struct gang_arguments *arguments,
                       struct gang_error *error)
{
    const char *command = gang_option_value(arguments, "--shell_command");
    const char *script = gang_option_value(arguments, "--shell_script");
    if (!command && !script) {
        if (gang_option_value(arguments, "--shell_args"))
            return gang_fail(error, "-shell_args goes with -shell_command or -shell_script");
        return 0;
    }
    if ((command && script) || arguments->command)
        return gang_fail(error, "give one of -shell_command, -shell_script and a command after --");
    if (script)
        json_array_append_new(job->extra_files,
                              json_pack("{so ss ss}", "path", gang_json_string(script), "name",
                                        "ExecScript.sh", "place", "-shell_script"));
    job->is_literal = true;
    GANG_AUTO_BUFFER struct gang_buffer text = {0};
    gang_buffer_print(&text, "%s", command ? command : "bash ExecScript.sh");
    for (int i = 0; i < arguments->given_count; i++)
        if (gang_text_is(arguments->given[i].option->name, "--shell_args"))
            gang_buffer_print(&text, " %s", arguments->given[i].value);
    char *words[] = {(char[]){"bash"}, (char[]){"-c"}, (char *)gang_buffer_text(&text)};
    return gang_job_override_command(job, words, GANG_COUNT(words), error);
}

int gang_shell_apply(struct gang_job *job, const struct gang_arguments *arguments,
                     struct gang_error *error)
{
    for (int i = 0; i < arguments->given_count; i++)
        if (gang_option_is_in(arguments->given[i].option, gang_shell_options) &&
            apply_one(job, &arguments->given[i], error) < 0)
            return -1;
    return set_command(job, arguments, error);
}
