#include "tune/protect.h"

#include "base/file.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "host/overlay.h"
#include "spec/command.h"
#include "staging/scripts.h"

#include <ctype.h>
#include <string.h>

enum {
    LARGEST_SCRIPT = 16 << 20
};

static const char store_schemes[] = "abfs abfss adl az cos dbfs ftp gcs gs hdfs hf maprfs o3fs obs "
                                    "ofs oss s3 s3a s3n sftp swebhdfs viewfs wasb wasbs webhdfs";

/* Whether a volume's contents end with its pod. */
static bool is_scratch(const json_t *volumes, const char *name)
{
    size_t i;
    const json_t *volume;
    json_array_foreach(volumes, i, volume)
        if (gang_text_is(gang_json_text(volume, "name"), name))
            return json_object_get(volume, "emptyDir") || json_object_get(volume, "ephemeral") ||
                   json_object_size(volume) == 1; /* with no source, it is an emptyDir */
    return false;
}

/* A container's own files end with it, so only what is mounted into it can be harmed. */
static void mount_read_only(const json_t *template)
{
    static const char *const lists[] = {"spec.initContainers", "spec.containers"};
    for (size_t list = 0; list < GANG_COUNT(lists); list++) {
        size_t i, j;
        json_t *container, *mount;
        json_array_foreach(gang_json_at(template, lists[list]), i, container)
            json_array_foreach(json_object_get(container, "volumeMounts"), j, mount)
                if (!is_scratch(gang_json_at(template, "spec.volumes"),
                                gang_json_text(mount, "name")))
                    json_object_set(mount, "readOnly", json_true());
    }
}

void gang_protect_files(struct gang_job *job)
{
    mount_read_only(gang_json_at(job->sections, "kubernetes.template"));
    for (struct gang_role *role = job->roles; role < job->roles + job->role_count; role++) {
        json_object_set_new(role->program.env, GANG_DISCARD_WRITES_VARIABLE, json_string("1"));
        mount_read_only(role->template);
    }
}

/* The message has only the scheme, since the rest of a URL may hold a secret. */
static int check_text(const char *place, const char *text, struct gang_error *error)
{
    for (const char *end = text; (end = strstr(end, "://")); end++) {
        const char *start = end;
        while (start > text && isalnum((unsigned char)start[-1]))
            start--;
        GANG_AUTO_FREE char *scheme = gang_format("%.*s", (int)(end - start), start);
        gang_text_lower(scheme);
        if (gang_text_is_among(scheme, store_schemes))
            return gang_fail(error,
                             "%s names a place on %s://, where a trial's writes cannot be "
                             "discarded; if the script only reads there, or writes to a scratch "
                             "folder, pass --allow-remote",
                             place, scheme);
    }
    return 0;
}

static int check_scripts(const json_t *command, struct gang_error *error)
{
    json_auto_t *files = json_object();
    if (gang_scripts_add(files, command, error) < 0)
        return -1;
    const char *name;
    const json_t *path;
    json_object_foreach(files, name, path) {
        GANG_AUTO_BUFFER struct gang_buffer text = {0};
        if (gang_file_read(json_string_value(path), LARGEST_SCRIPT, &text) == 0 &&
            check_text(name, gang_buffer_text(&text), error) < 0)
            return -1;
    }
    return 0;
}

int gang_protect_check_stores(const struct gang_job *job, struct gang_error *error)
{
    for (const struct gang_role *role = job->roles; role < job->roles + job->role_count; role++) {
        GANG_AUTO_BUFFER struct gang_buffer command = {0};
        gang_command_print(&command, role->program.command);
        if (check_text("the command", gang_buffer_text(&command), error) < 0 ||
            check_scripts(role->program.command, error) < 0)
            return -1;
        const char *name;
        const json_t *value;
        json_object_foreach(role->program.env, name, value)
            if (check_text(name, json_string_value(value), error) < 0)
                return -1;
    }
    return 0;
}
