#include "formats/tony/read.h"

#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "formats/hadoop_values.h"
#include "formats/tony/keys.h"
#include "spec/job_file.h"
#include "spec/override.h"
#include "spec/settings.h"

#include <string.h>
#include <sys/stat.h>

static const int64_t usual_memory = 2LL << 30;

static bool is_true(struct gang_job *job, struct gang_tony_key key)
{
    if (key.value && strcasecmp(key.value, "true") != 0 && strcasecmp(key.value, "false") != 0)
        gang_job_warn(job, "%s: \"%s\" is not true, so it is false", key.place, key.value);
    return key.value && strcasecmp(key.value, "true") == 0;
}

static bool lists(struct gang_tony_key key, const char *usual, const char *role)
{
    json_auto_t *items = gang_hadoop_split(key.value ? key.value : usual);
    for (size_t i = 0; i < json_array_size(items); i++)
        if (strcasecmp(gang_json_text_at(items, i), role) == 0)
            return true;
    return false;
}

static void set_command(struct gang_job *job, struct gang_program *program, const char *path,
                        struct gang_tony_key key)
{
    if (!key.value)
        return;
    json_decref(program->command);
    program->command = json_pack("[sso]", "bash", "-c", gang_json_string(key.value));
    json_object_set_new(job->places, path, gang_json_string(key.place));
}

static void add_extra_file(struct gang_job *job, const char *path, const char *name,
                           bool is_archive, const char *place)
{
    json_array_append_new(job->extra_files,
                          json_pack("{so ss* sb sb so}", "path", gang_json_string(path), "name",
                                    name, "is_flat", true, "is_archive", is_archive, "place",
                                    gang_json_string(place)));
}

/* Each is path[::name][#archive]. */
static int add_resources(struct gang_tony_keys *keys, struct gang_tony_key key)
{
    json_auto_t *items = gang_hadoop_split(key.value);
    for (size_t i = 0; i < json_array_size(items); i++) {
        GANG_AUTO_FREE char *path = gang_format("%s", gang_json_text_at(items, i));
        char *mark = strcasestr(path, "#archive"), *name = strstr(path, "::");
        if (mark)
            *mark = '\0';
        if (name)
            *name = '\0';
        const char *chosen = name ? name + strlen("::") : "";
        if (strchr(chosen, '/') || gang_text_is(chosen, ".."))
            return gang_fail(keys->error, "%s: \"%s\" is not a plain name", key.place, chosen);
        add_extra_file(keys->job, path, name && *chosen ? chosen : NULL, mark, key.place);
        struct stat facts;
        if (!name && stat(path, &facts) == 0 &&
            S_ISDIR(facts.st_mode)) /* TonY takes its contents */
            add_extra_file(keys->job, path, "", false, key.place);
    }
    return 0;
}

static int read_role(struct gang_tony_keys *keys, struct gang_role *role, bool has_docker)
{
    static const struct {
        const char *theirs, *ours;
    } sizes[] = {
        {"instances", "replicas"}, {"memory", "memory"}, {"vcores", "cpus"}, {"gpus", "gpus"}};
    role->memory = usual_memory;
    role->cpus = 1;
    for (size_t i = 0; i < GANG_COUNT(sizes); i++) {
        GANG_AUTO_FREE char *path = gang_format("roles.%s.%s", role->name, sizes[i].ours);
        if (gang_tony_set(keys, gang_tony_take(keys, "%s.%s", role->name, sizes[i].theirs),
                          gang_role_fields, path, role) < 0)
            return -1;
    }
    GANG_AUTO_FREE char *command = gang_format("roles.%s.command", role->name);
    GANG_AUTO_FREE char *image = gang_format("roles.%s.image", role->name);
    GANG_AUTO_FREE char *labels = gang_format("roles.%s.labels", role->name);
    set_command(keys->job, &role->program, command, gang_tony_take(keys, "%s.command", role->name));
    struct gang_tony_key label = gang_tony_take(keys, "%s.node-label", role->name);
    if (label.value) {
        json_object_set_new(role->program.labels, "partition", json_string(label.value));
        json_object_set_new(keys->job->places, labels, json_string(label.place));
    }
    if (has_docker && gang_tony_set(keys, gang_tony_take(keys, "docker.%s.image", role->name),
                                    gang_role_fields, image, role) < 0)
        return -1;
    return add_resources(keys, gang_tony_take(keys, "%s.resources", role->name));
}

/* A role is declared by its "instances". Before TonY 0.3.15, there was one ps and one worker. */
static int declare_roles(struct gang_tony_keys *keys)
{
    struct gang_job *job = keys->job;
    const char *key;
    const json_t *value;
    json_object_foreach(keys->values, key, value) {
        int length = (int)strspn(key, "abcdefghijklmnopqrstuvwxyz");
        if (!length || length > GANG_MAX_NAME || key[length] != '.')
            continue;
        GANG_AUTO_FREE char *name = gang_format("%.*s", length, key);
        GANG_AUTO_FREE char *count = gang_format("%s.instances", name);
        bool is_counted = json_object_get(keys->values, count);
        bool is_usual = gang_text_is(name, "ps") || gang_text_is(name, "worker");
        if (gang_job_find_role(job, name) >= 0 || gang_text_is(name, "am") ||
            !(is_counted || is_usual))
            continue;
        const char *place = gang_json_text(keys->places, is_counted ? count : key);
        if (!gang_job_add_role(job, name))
            return gang_fail(keys->error, "%s: a job has at most %d roles", place, GANG_MAX_ROLES);
        GANG_AUTO_FREE char *path = gang_format("roles.%s", name);
        json_object_set_new(job->places, path, json_string(place));
        if (!is_counted)
            gang_job_warn(job,
                          "%s: there is no tony.%s, so there is one %s, as before TonY 0.3.15; "
                          "set it to 0 for none",
                          place, count, name);
    }
    if (job->role_count == 0)
        gang_job_add_role(job, "worker");
    return 0;
}

static int read_roles(struct gang_tony_keys *keys, bool has_docker)
{
    struct gang_job *job = keys->job;
    struct gang_tony_key untracked = gang_tony_take(keys, "application.untracked.jobtypes"),
                         sidecars = gang_tony_take(keys, "application.sidecar.jobtypes"),
                         strict =
                             gang_tony_take(keys, "application.fail-on-worker-failure-enabled");
    if (declare_roles(keys) < 0)
        return -1;
    int tracked = 0;
    for (struct gang_role *role = job->roles; role < job->roles + job->role_count; role++) {
        if (read_role(keys, role, has_docker) < 0)
            return -1;
        bool is_sidecar = lists(sidecars, "tensorboard", role->name);
        role->service = is_sidecar || lists(untracked, "ps", role->name);
        role->on_failure = is_sidecar ? GANG_IGNORE_FAILURE : GANG_RESTART_GANG;
        tracked += role->service ? 0 : role->replicas;
    }
    if (tracked == 0)
        return gang_fail(keys->error, "%s: there is no task to wait for; set tony.worker.instances",
                         gang_job_place(job, NULL, ""));
    if (tracked > 1 && !is_true(job, strict))
        gang_job_warn(job,
                      "%s: unlike TonY, Gangline fails a job in which any worker fails; set "
                      "this to true to agree",
                      strict.value ? strict.place
                                   : "tony.application.fail-on-worker-failure-enabled");
    return 0;
}

/* Takes one of TonY's keys as a setting of YARN's. */
static int set_yarn(struct gang_tony_keys *keys, const char *theirs, const char *ours)
{
    struct gang_tony_key key = gang_tony_take(keys, "%s", theirs);
    if (!key.value)
        return 0;
    return gang_job_set_in_section(keys->job, key.place, "yarn", ours, key.value, keys->error);
}

static int set_job_key(struct gang_tony_keys *keys, const char *theirs, const char *ours)
{
    return gang_tony_set(keys, gang_tony_take(keys, "%s", theirs), gang_job_fields, ours,
                         keys->job);
}

static int set_timeout(struct gang_tony_keys *keys, const char *theirs, const char *ours)
{
    struct gang_tony_key key = gang_tony_take(keys, "%s", theirs);
    bool has_no_limit =
        key.value && (gang_text_is(key.value, "0") || gang_text_is(key.value, "-1"));
    if (has_no_limit)
        return 0;
    return gang_tony_set(keys, key, gang_timeout_fields, ours, &keys->job->timeouts);
}

static int read_docker(struct gang_tony_keys *keys)
{
    if (set_yarn(keys, "docker.containers.mount", "mounts") < 0)
        return -1;
    if (set_job_key(keys, "application.docker.image", "image") < 0)
        return -1;
    return set_job_key(keys, "docker.containers.image", "image");
}

static int read_framework(struct gang_tony_keys *keys, const char **framework)
{
    static const char *const known[] = {"tensorflow", "pytorch",    "mxnet",
                                        "horovod",    "standalone", NULL};
    struct gang_tony_key key = gang_tony_take(keys, "application.framework");
    struct gang_cursor cursor = {keys->job, key.place, GANG_FROM_FLAG, .error = keys->error};
    int index = 0;
    if (key.value &&
        gang_read_choice(&cursor, &(struct gang_field){.choices = known},
                         &(struct gang_node){.kind = GANG_NODE_TEXT, .text = (char *)key.value},
                         &index) < 0)
        return -1;
    *framework = known[index];
    if (gang_text_is(known[index], "horovod"))
        gang_job_warn(keys->job,
                      "%s: unlike TonY, Gangline starts no rendezvous server for Horovod's Gloo",
                      key.place);
    return 0;
}

static int read_application(struct gang_tony_keys *keys, bool has_docker)
{
    struct gang_job *job = keys->job;
    if (set_yarn(keys, "yarn.queue", "queue") < 0 ||
        set_yarn(keys, "application.node-label", "label") < 0 ||
        set_yarn(keys, "other.namenodes", "filesystems") < 0 ||
        set_yarn(keys, "am.memory", "master_memory") < 0)
        return -1;
    set_command(job, &job->program, "command", gang_tony_take(keys, "containers.command"));
    if (has_docker && read_docker(keys) < 0)
        return -1;
    if (set_job_key(keys, "application.name", "name") < 0 ||
        set_job_key(keys, "am.retry-count", "restarts") < 0)
        return -1;
    if (set_timeout(keys, "application.timeout", "timeouts.run") < 0 ||
        set_timeout(keys, "container.allocation.timeout", "timeouts.start") < 0)
        return -1;
    return add_resources(keys, gang_tony_take(keys, "containers.resources"));
}

static int read_variables(struct gang_tony_keys *keys, struct gang_tony_key key)
{
    json_auto_t *items = gang_hadoop_split(key.value);
    for (size_t i = 0; i < json_array_size(items); i++)
        if (gang_hadoop_set_variable(keys->job, key.place, gang_json_text_at(items, i),
                                     keys->error) < 0)
            return -1;
    return 0;
}

/* Older command lines keep the folder in the script's path: as it is written, or its last part. */
static void add_under_own_name(struct gang_job *job, const char *sources, const char *script)
{
    GANG_AUTO_FREE char *name = gang_format("%s", sources);
    for (size_t end = strlen(name); end > 1 && name[end - 1] == '/';)
        name[--end] = '\0';
    script += gang_text_starts(script, "./") ? strlen("./") : 0;
    const char *written = name + (gang_text_starts(name, "./") ? strlen("./") : 0);
    const char *ways[] = {*written == '/' || strstr(written, "..") ? basename(name) : written,
                          basename(name)};
    for (size_t i = 0; i < GANG_COUNT(ways); i++) {
        GANG_AUTO_FREE char *within = gang_format("%s/%s", name, ways[i]);
        if (gang_text_starts(script, ways[i]) && script[strlen(ways[i])] == '/' &&
            access(within, F_OK) < 0) {
            add_extra_file(job, sources, ways[i], false, "-src_dir");
            return;
        }
    }
}

/* Reads the flags that give the command: [interpreter] executes [task_params]. */
static void read_program(struct gang_job *job, const struct gang_arguments *arguments)
{
    const char *script = gang_option_value(arguments, "--executes");
    const char *parameters = gang_option_value(arguments, "--task_params");
    const char *python = gang_option_value(arguments, "--python_binary_path");
    const char *venv = gang_option_value(arguments, "--python_venv");
    const char *sources = gang_option_value(arguments, "--src_dir");
    if (venv)
        add_extra_file(job, venv, "venv", true, "-python_venv");
    if (sources)
        add_extra_file(job, sources, strstr(sources, "://") ? NULL : "", false, "-src_dir");
    if (!script || !*script) {
        if (python || parameters)
            gang_job_warn(job, "%s: has no effect without -executes",
                          python ? "-python_binary_path" : "-task_params");
        return;
    }
    if (sources)
        add_under_own_name(job, sources, script);
    if (job->program.command)
        gang_job_warn(job, "%s: has no effect, since -executes is given",
                      gang_job_place(job, NULL, "command"));
    GANG_AUTO_BUFFER struct gang_buffer command = {0};
    if (python && venv && *python != '/') /* a relative interpreter is in the venv */
        gang_buffer_print(&command, "venv/");
    if (python)
        gang_buffer_print(&command, "%s ", python);
    gang_buffer_print(&command, "%s", script);
    if (parameters)
        gang_buffer_print(&command, " %s", parameters);
    struct gang_tony_key executes = {gang_buffer_text(&command), "-executes"};
    set_command(job, &job->program, "command", executes);
}

int gang_tony_read(struct gang_job *job, const char *path, const struct gang_arguments *arguments,
                   const char **framework, struct gang_error *error)
{
    __attribute__((cleanup(gang_tony_keys_free))) struct gang_tony_keys keys = {job,
                                                                                .error = error};
    if (gang_tony_keys_read(&keys, path, arguments) < 0)
        return -1;
    json_object_set_new(job->places, "", gang_json_string(path ? path : "TonY's flags"));
    bool has_docker = is_true(job, gang_tony_take(&keys, "docker.enabled"));
    has_docker |= is_true(job, gang_tony_take(&keys, "application.docker.enabled"));
    if (read_application(&keys, has_docker) < 0 || read_framework(&keys, framework) < 0 ||
        read_roles(&keys, has_docker) < 0)
        return -1;
    if (read_variables(&keys, gang_tony_take(&keys, "containers.envs")) < 0 ||
        read_variables(&keys, gang_tony_take(&keys, "execution.envs")) < 0)
        return -1;
    read_program(job, arguments);
    for (int i = 0; has_docker && !job->program.image && i < job->role_count; i++)
        if (!job->roles[i].program.image)
            gang_job_warn(job, "tony.docker.enabled: has no effect on the %s, which has no image",
                          job->roles[i].name);
    gang_tony_report_rest(&keys);
    return 0;
}
