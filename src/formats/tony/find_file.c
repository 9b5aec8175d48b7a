#include "formats/tony/find_file.h"

#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"

#include <libgen.h>
#include <string.h>

/* Adds the folder's tony.xml to `found`, by its real path, so that each file counts once. */
static void look_in(json_t *found, const char *folder)
{
    GANG_AUTO_FREE char *path = gang_format("%s/tony.xml", folder);
    GANG_AUTO_FREE char *real = realpath(path, NULL);
    const char *shown = gang_text_starts(path, "./") ? path + strlen("./") : path;
    if (real && gang_text_is_valid(path) && !json_object_get(found, real))
        json_object_set_new_nocheck(found, real, json_string(shown));
}

static void look_on_path(json_t *found, const char *variable)
{
    GANG_AUTO_FREE char *folders = gang_format("%s", getenv(variable) ?: "");
    char *rest = folders;
    for (const char *folder; (folder = strsep(&rest, ":"));)
        if (*folder)
            look_in(found, folder);
}

int gang_tony_find(struct gang_job *job, const char *sources, char **path, struct gang_error *error)
{
    json_auto_t *found = json_object();
    look_in(found, ".");
    bool is_here = json_object_size(found) > 0;
    look_in(found, "tony");
    if (sources && !strstr(sources, "://")) {
        GANG_AUTO_FREE char *copy = gang_format("%s", sources);
        look_in(found, dirname(copy));
    }
    look_on_path(found, "CLASSPATH");
    look_on_path(found, "HADOOP_CLASSPATH");
    look_on_path(found, "HADOOP_CONF_DIR");

    struct gang_list others = {0};
    const char *real;
    const json_t *shown;
    *path = NULL;
    json_object_foreach(found, real, shown)
        if (*path)
            gang_list_add(&others, "%s", json_string_value(shown));
        else
            gang_set_text(path, json_string_value(shown));
    if (others.count && !is_here)
        return gang_fail(error, "TonY's file could be %s or %s; name it with -conf_file", *path,
                         gang_list_text(&others));
    if (others.count)
        gang_job_warn(job, "./tony.xml is read, and not %s; -conf_file names another",
                      gang_list_text(&others));
    return 0;
}
