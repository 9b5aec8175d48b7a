#include "staging/manifest.h"

#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "engine/type.h"
#include "host/install.h"
#include "staging/files.h"
#include "staging/scripts.h"

#include <glob.h>
#include <string.h>
#include <sys/stat.h>

/* ".tar.gz", or another that an archive may end with; or NULL. */
static const char *archive_suffix(const char *path)
{
    static const char *const suffixes[] = {".tar.gz", ".tgz", ".tar", ".zip", ".jar"};
    for (size_t i = 0; i < GANG_COUNT(suffixes); i++)
        if (strlen(path) > strlen(suffixes[i]) &&
            strcasecmp(path + strlen(path) - strlen(suffixes[i]), suffixes[i]) == 0)
            return suffixes[i];
    return NULL;
}

/* A path inside this folder keeps its place, unless it is to be flat; any other goes by its last
 * part. */
static char *name_for(const char *path, bool is_flat)
{
    char *inside = is_flat ? NULL : gang_scripts_inner_name(path);
    const char *last = basename(path);
    GANG_AUTO_FREE char *real = last[strspn(last, ".")] ? NULL : realpath(path, NULL);
    return inside ? inside : gang_format("%s", real ? basename(real) : last);
}

static int fail_clash(const char *one, const char *other, const char *name,
                      struct gang_error *error)
{
    return gang_fail(
        error,
        "%s and %s would both be \"%s\" in the tasks' folder, which is the same for all roles", one,
        other, name);
}

static int add_files(json_t *files, const char *path, const char *name, struct gang_error *error)
{
    json_auto_t *added = json_object();
    if (gang_staging_add(added, path, name, error) < 0)
        return -1;
    json_t *source;
    json_object_foreach(added, name, source)
        if (json_object_get(files, name) && !json_equal(json_object_get(files, name), source))
            return fail_clash(gang_json_text(files, name), json_string_value(source), name, error);
    return json_object_update(files, added);
}

/* Takes over the artifact. */
static int add_artifact(json_t *artifacts, json_t *artifact, struct gang_error *error)
{
    json_auto_t *owned = artifact;
    const char *name = gang_json_text(owned, "name"), *path = gang_json_text(owned, "path");
    if (!*name || *name == '.' || name[strspn(name, GANG_PLAIN_LETTERS)])
        return gang_fail(
            error, "\"%s\" cannot name it in the tasks' folder; use letters, digits and ._-", name);
    for (size_t i = 0; i < json_array_size(artifacts); i++) {
        const char *other = gang_json_text(json_array_get(artifacts, i), "path");
        if (gang_text_is(gang_json_text(json_array_get(artifacts, i), "name"), name))
            return gang_text_is(other, path) ? 0 : fail_clash(other, path, name, error);
    }
    return json_array_append(artifacts, owned);
}

/* An archive replaces any other file of its name, such as a folder "venv" among the sources. */
static void give_way_to_artifacts(const json_t *staging)
{
    json_t *files = json_object_get(staging, "files"), *artifact, *source;
    size_t i;
    json_array_foreach(json_object_get(staging, "artifacts"), i, artifact) {
        const char *taken = gang_json_text(artifact, "name"), *name;
        void *next;
        json_object_foreach_safe(files, next, name, source) if (gang_text_starts(name, taken) &&
                                                                strchr("/", name[strlen(taken)]))
            json_object_del(files, name);
    }
}

int gang_staging_check_reach(const struct gang_job *job, const char *path, struct gang_error *error)
{
    if (strstr(path, "://") && !gang_text_starts(path, "file:/") &&
        !gang_job_engine(job)->traits.fetches_urls)
        return gang_fail(error, "the %s engine cannot fetch %s; get it with `gangline fs get`",
                         job->engine, path);
    return 0;
}

/* `item` is as in gang_job.extra_files. */
static int add_item(json_t *staging, const json_t *item, struct gang_error *error)
{
    const char *path = gang_json_text(item, "path");
    path += gang_text_starts(path, "file:/") ? strlen("file:") : 0;
    bool is_remote = strstr(path, "://"), is_archive = gang_json_flag(item, "is_archive");
    GANG_AUTO_FREE char *name = json_object_get(item, "name")
                                    ? gang_format("%s", gang_json_text(item, "name"))
                                : is_remote ? gang_format("%s", basename(path))
                                            : name_for(path, gang_json_flag(item, "is_flat"));
    GANG_AUTO_FREE char *real = is_remote ? NULL : realpath(path, NULL);
    struct stat facts = {0};
    if (!is_remote && (!real || stat(real, &facts) < 0))
        return gang_fail(error, "there is no \"%s\"; paths start from the current folder", path);
    const char *suffix = archive_suffix(path);
    if (is_archive && (S_ISDIR(facts.st_mode) || !suffix))
        return gang_fail(
            error,
            "\"%s\" is not a .tar.gz, .tar or .zip; `gangline pack` makes one of an environment",
            path);
    if (!is_remote && !is_archive)
        return add_files(json_object_get(staging, "files"), real, name, error);
    return add_artifact(json_object_get(staging, "artifacts"),
                        json_pack("{ss so ss? sb sb sO}", "name", name, "path",
                                  gang_json_string(real ? real : path), "suffix", suffix,
                                  "is_archive", is_archive, "is_remote", is_remote, "place",
                                  json_object_get(item, "place")),
                        error);
}

json_t *gang_staging_manifest(const struct gang_job *job, struct gang_error *error)
{
    json_auto_t *staging = json_pack("{s{} s[]}", "files", "artifacts");
    json_auto_t *items = json_array();
    for (size_t i = 0; i < json_array_size(job->files); i++)
        json_array_append_new(items, json_pack("{sO ss}", "path", json_array_get(job->files, i),
                                               "place", gang_job_place(job, NULL, "files")));
    if (job->python)
        json_array_append_new(items, json_pack("{ss ss sb ss}", "path", job->python, "name",
                                               GANG_SHIPPED_PYTHON, "is_archive", true, "place",
                                               gang_job_place(job, NULL, "python")));
    json_array_extend(items, job->extra_files);
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        if (gang_staging_check_reach(job, gang_json_text(item, "path"), error) < 0 ||
            add_item(staging, item, error) < 0) {
            gang_fail_in(error, "%s", gang_json_text(item, "place"));
            return NULL;
        }
    }
    json_auto_t *scripts = json_object();
    for (int i = 0; i < job->role_count && !job->runs_from_image; i++)
        if (gang_scripts_add(scripts, job->roles[i].program.command, error) < 0)
            return NULL;
    json_object_update_missing(json_object_get(staging, "files"), scripts);
    give_way_to_artifacts(staging);
    return json_incref(staging);
}

/* A user's project may have an __init__.py beside a `bin` too, but not our libexec. Neither mark
 * depends on how the package lays out its modules. */
static bool is_package(const char *folder)
{
    GANG_AUTO_FREE char *init = gang_format("%s/__init__.py", folder);
    GANG_AUTO_FREE char *libexec = gang_format("%s/libexec/gangline", folder);
    return access(init, F_OK) == 0 && access(libexec, F_OK) == 0;
}

char *gang_staging_find_package(const char *bin)
{
    GANG_AUTO_FREE char *parent = gang_format("%s/..", bin);
    if (is_package(parent))
        return gang_format("%s", parent);

    /* The environment's own path must match as it is, even if it has a [ or a * in it. */
    GANG_AUTO_BUFFER struct gang_buffer pattern = {0};
    for (const char *next = parent; *next; next++)
        gang_buffer_print(&pattern, "%s%c", strchr("*?[\\", *next) ? "\\" : "", *next);
    gang_buffer_print(&pattern, "/lib*/python3*/*-packages/gangline");

    char *package = NULL;
    glob_t found = {0};
    glob(gang_buffer_text(&pattern), 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc && !package; i++)
        if (is_package(found.gl_pathv[i]))
            package = gang_format("%s", found.gl_pathv[i]);
    globfree(&found);
    return package;
}

json_t *gang_staging_of_gangline(struct gang_error *error)
{
    json_auto_t *files = json_object();
    GANG_AUTO_FREE char *bin = gang_install_bin();
    GANG_AUTO_FREE char *package = gang_staging_find_package(bin);
    GANG_AUTO_FREE char *libexec = gang_install_find("");
    if (package && gang_staging_add(files, package, "gangline", error) < 0)
        return NULL;
    if (libexec && gang_staging_add(files, libexec, "gangline/libexec/gangline", error) < 0)
        return NULL;
    if (gang_staging_add(files, "/proc/self/exe", "gangline/bin/gangline", error) < 0)
        return NULL;
    return json_incref(files);
}
