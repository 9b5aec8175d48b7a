#include "engine/kubernetes/client/manifest.h"

#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"
#include "staging/manifest.h"

#include <ctype.h>
#include <sodium.h>
#include <string.h>

enum {
    LONGEST_STEM = 30, /* which leaves room for an id's letters, a role and an index in 63 */
    ID_LETTERS = 5,
};

static const struct {
    const char *key;
    json_type type;
    const char *example;
} settings[] = {
    {"context", JSON_STRING, "a context's name"},
    {"namespace", JSON_STRING, "a namespace's name"},
    {"user", JSON_STRING, "a user id, such as 1000"},
    {"wait", JSON_STRING, "true or false"},
    {"template", JSON_OBJECT, "a pod's template, such as {spec: {volumes: [...]}}"},
    {"coordinator_image", JSON_STRING, "an image's name"},
    {"coordinator_labels", JSON_OBJECT, "a node's labels, such as {pool: system}"},
    {"coordinator_resources", JSON_OBJECT,
     "a container's resources, such as {limits: {memory: 1Gi}}"},
};

char *gang_manifest_name(const char *text, size_t longest)
{
    char *name = gang_allocate(longest + sizeof "job", 1);
    size_t length = 0;
    for (; *text && length < longest; text++)
        if (isalnum((unsigned char)*text))
            name[length++] = (char)tolower((unsigned char)*text);
        else if (length && name[length - 1] != '-')
            name[length++] = '-';
    if (length && name[length - 1] == '-')
        name[length - 1] = '\0';
    return length ? name : memcpy(name, "job", sizeof "job");
}

static int refuse(const struct gang_job *job, const char *key, const char *format,
                  const char *detail, struct gang_error *error)
{
    GANG_AUTO_FREE char *path = gang_format("kubernetes.%s", key);
    if (gang_job_has_set(job, NULL, path))
        return gang_fail(error, "%s: %s%s", gang_job_place(job, NULL, path), format, detail);
    return gang_fail(error, "%s.%s: %s%s", gang_job_place(job, NULL, "kubernetes"), key, format,
                     detail);
}

static bool read_setting(struct gang_manifest *manifest, const char *key, json_t *value)
{
    const char *text = json_string_value(value);
    if (gang_text_is(key, "user"))
        return gang_integer_parse(text, &manifest->user) && manifest->user > 0 &&
               manifest->user <= INT32_MAX;
    if (gang_text_is(key, "wait"))
        return (manifest->waits = !strcasecmp(text, "true") || !strcasecmp(text, "yes")) ||
               !strcasecmp(text, "false") || !strcasecmp(text, "no");
    return !text || *text;
}

static int read_section(struct gang_manifest *manifest, json_t *section, struct gang_error *error)
{
    const char *key;
    json_t *value;
    json_object_foreach(section, key, value) {
        struct gang_list known = {0};
        size_t i = 0;
        for (; i < GANG_COUNT(settings) && !gang_text_is(settings[i].key, key); i++)
            gang_list_add(&known, "%s", settings[i].key);
        if (i == GANG_COUNT(settings))
            return refuse(manifest->job, key,
                          "unknown key; the keys here are: ", gang_list_text(&known), error);
        if (json_typeof(value) != settings[i].type || !read_setting(manifest, key, value))
            return refuse(manifest->job, key, "takes ", settings[i].example, error);
    }
    manifest->context = json_string_value(json_object_get(section, "context"));
    manifest->namespace = json_string_value(json_object_get(section, "namespace"));
    manifest->coordinator_image = json_string_value(json_object_get(section, "coordinator_image"));
    manifest->coordinator_labels = json_object_get(section, "coordinator_labels");
    manifest->coordinator_resources = json_object_get(section, "coordinator_resources");
    manifest->template = json_object_get(section, "template");
    json_object_foreach(manifest->template, key, value)
        if ((!gang_text_is(key, "spec") && !gang_text_is(key, "metadata")) ||
            !json_is_object(value))
            return refuse(manifest->job, "template", "takes the mappings spec and metadata, not ",
                          key, error);
    return 0;
}

static int check_role(const struct gang_manifest *manifest, struct gang_job *job,
                      const struct gang_role *role, bool ships, struct gang_error *error)
{
    const json_t *container =
        json_array_get(gang_json_at(role->template ?: manifest->template, "spec.containers"), 0);
    if (!role->program.image && !*gang_json_text(container, "image"))
        return gang_fail(
            error, "%s%sthe %s needs an image to run in; set \"image:\", or give --image",
            gang_job_place(job, role, ""),
            gang_job_has_set(job, role, "") || json_object_get(job->places, "") ? ": " : "",
            role->name);
    if (!role->template &&
        (json_object_get(container, "command") || json_object_get(container, "args")))
        return refuse(job, "template",
                      "its first container is the task's, and gets the job's command; ",
                      "put a sidecar after it", error);
    const json_t *deadline =
        gang_json_at(role->template ?: manifest->template, "spec.activeDeadlineSeconds");
    int64_t limit = json_integer_value(deadline) * 1000;
    if (limit > 0 && (!job->timeouts.run || limit < job->timeouts.run))
        job->timeouts.run = limit;
    if (ships && *gang_json_text(container, "workingDir"))
        gang_job_warn(
            job, "the %s starts in its workingDir, and what is shipped is in /gangline/run/work",
            role->name);
    return 0;
}

int gang_manifest_read(struct gang_manifest *manifest, struct gang_job *job,
                       struct gang_error *error)
{
    static const char letters[] = "bcdfghjklmnpqrstvwxz2456789"; /* which spell no word */
    char suffix[ID_LETTERS + 1] = "";
    for (size_t i = 0; i < ID_LETTERS; i++)
        suffix[i] = letters[randombytes_uniform(sizeof letters - 1)];
    *manifest =
        (struct gang_manifest){job, gang_manifest_name(job->name, LONGEST_STEM), .is_strict = true};
    manifest->id = gang_format("%s-%s", manifest->stem, suffix);
    if (read_section(manifest, json_object_get(job->sections, "kubernetes"), error) < 0)
        return -1;

    json_auto_t *staging = gang_staging_manifest(job, error);
    for (int role = 0; staging && role < job->role_count; role++)
        if (check_role(manifest, job, &job->roles[role],
                       json_object_size(json_object_get(staging, "files")), error) < 0)
            return -1;
    return staging ? 0 : -1;
}

void gang_manifest_release(struct gang_manifest *manifest)
{
    free(manifest->stem);
    free(manifest->id);
}
