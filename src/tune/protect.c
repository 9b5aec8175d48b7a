#include "tune/protect.h"

#include "base/file.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "engine/type.h"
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

void gang_protect_files(struct gang_job *job)
{
    for (struct gang_role *role = job->roles; role < job->roles + job->role_count; role++)
        json_object_set_new(role->program.env, GANG_DISCARD_WRITES_VARIABLE, json_string("1"));
    const struct gang_engine_type *engine = gang_job_engine(job);
    if (engine->protect_files)
        engine->protect_files(job);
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
