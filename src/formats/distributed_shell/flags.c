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

/* A bare number counts MiB. */
static char *as_size(const char *text)
{
    return gang_format("%s%s", text, text[strspn(text, "0123456789")] ? "" : "m");
}

static int set_resource(struct gang_job *job, const char *flag, const char *pair,
                        struct gang_error *error)
{
    static const struct {
        const char *theirs, *ours;
    } names[] = {{"memory-mb=", "memory"},
                 {"memory=", "memory"},
                 {"vcores=", "cpus"},
                 {"yarn.io/gpu=", "gpus"},
                 {"nvidia.com/gpu=", "gpus"}};
    for (size_t i = 0; i < GANG_COUNT(names); i++) {
        if (strncasecmp(pair, names[i].theirs, strlen(names[i].theirs)) != 0)
            continue;
        const char *value = pair + strlen(names[i].theirs);
        GANG_AUTO_FREE char *size = gang_text_is(names[i].ours, "memory") ? as_size(value) : NULL;
        if (!strstr(flag, "master"))
            return gang_job_override(job, flag, names[i].ours, size ? size : value, error);
        if (size)
            return gang_job_set_in_section(job, flag, "yarn", "master_memory", size, error);

        gang_job_warn(job, "%s: %s has no effect", flag, pair);
        return 0;
    }
    return gang_fail(
        error,
        "%s: \"%s\" is not one that Gangline asks for; write memory-mb=N,vcores=N,yarn.io/gpu=N",
        flag, pair);
}

static int apply_list(struct gang_job *job, const struct gang_given *given,
                      struct gang_error *error)
{
    bool are_files = gang_text_is(given->option->name, "--localize_files");
    GANG_AUTO_FREE char *bare =
        gang_format("%s", given->value + (!are_files && *given->value == '['));
    bare[strcspn(bare, are_files ? "" : "]")] = '\0';
    json_auto_t *items = gang_hadoop_split(bare);
    for (size_t i = 0; i < json_array_size(items); i++) {
        const char *item = gang_json_text_at(items, i);
        if (are_files)
            json_array_append_new(job->extra_files, json_pack("{ss sb ss}", "path", item, "is_flat",
                                                              true, "place", given->spelling));
        else if (set_resource(job, given->spelling, item, error) < 0)
            return -1;
    }
    return 0;
}

static int apply_one(struct gang_job *job, const struct gang_given *given, struct gang_error *error)
{
    const char *name = given->option->name + strlen("--");
    GANG_AUTO_FREE char *size = as_size(given->value);
    if (strstr(name, "_resources") || gang_text_is(name, "localize_files"))
        return apply_list(job, given, error);
    if (gang_text_is(name, "container_memory"))
        return gang_job_override(job, given->spelling, "memory", size, error);
    GANG_AUTO_FREE char *time = gang_format("%sms", given->value);
    if (gang_text_is(name, "timeout") && !given->value[strspn(given->value, "0123456789")] &&
        !gang_text_starts(given->spelling, "--"))
        return gang_job_override(job, given->spelling, "timeouts.run", time, error);
    if (gang_text_is(name, "timeout"))
        return gang_fail(
            error, "-timeout is the distributed shell's, in milliseconds; ours is --run-timeout");
    if (gang_text_is(name, "master_memory"))
        return gang_job_set_in_section(job, given->spelling, "yarn", "master_memory", size, error);
    if (gang_text_is(name, "node_label_expression"))
        return gang_job_set_in_section(job, given->spelling, "yarn", "label", given->value, error);
    if (!given->option->key && !gang_text_starts(name, "shell_"))
        gang_job_warn(job, "%s: has no effect", given->spelling);
    return 0;
}

/* As the distributed shell does, it joins them with spaces for bash to read. */
static int set_command(struct gang_job *job, const struct gang_arguments *arguments,
                       struct gang_error *error)
{
    const char *command = gang_option_value(arguments, "--shell_command");
    const char *script = gang_option_value(arguments, "--shell_script");
    if (!command && !script)
        return gang_option_value(arguments, "--shell_args")
                   ? gang_fail(error, "-shell_args goes with -shell_command or -shell_script")
                   : 0;
    if (!!command + !!script + !!arguments->command > 1)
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
