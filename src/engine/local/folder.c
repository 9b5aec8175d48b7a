#include "engine/local/folder.h"

#include "base/file.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "staging/cache.h"
#include "staging/manifest.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

json_t *gang_local_unpack(const struct gang_job *job, struct gang_error *error)
{
    json_auto_t *staging = gang_staging_manifest(job, error);
    const json_t *artifacts = json_object_get(staging, "artifacts");
    for (size_t i = 0; i < json_array_size(artifacts); i++) {
        json_t *artifact = json_array_get(artifacts, i);
        GANG_AUTO_FREE char *folder = gang_cache_unpack(artifact, error);
        if (!folder) {
            gang_fail_in(error, "%s", gang_json_text(artifact, "place"));
            return NULL;
        }
        json_object_set_new(artifact, "folder", gang_json_string(folder));
        if (gang_text_is(gang_json_text(artifact, "name"), GANG_SHIPPED_PYTHON))
            setenv(GANG_PACKED_VARIABLE, folder, 1);
    }
    return json_incref(staging);
}

static int copy_file(const char *from, const char *to)
{
    GANG_AUTO_CLOSE int fd = open(from, O_RDONLY | O_CLOEXEC);
    struct stat facts;
    if (fd < 0 || fstat(fd, &facts) < 0 || gang_file_copy(to, fd, 0, facts.st_size) < 0)
        return -1;
    return chmod(to, (facts.st_mode & ACCESSPERMS) | S_IWUSR);
}

static int place(int (*make)(const char *from, const char *to), const char *from,
                 const char *folder, const char *name, struct gang_error *error)
{
    GANG_AUTO_FREE char *path = gang_format("%s/%s", folder, name);
    GANG_AUTO_FREE char *parent = gang_format("%.*s", (int)(basename(path) - path), path);
    if (gang_folder_make(parent) < 0 || make(from, path) < 0)
        return gang_fail_errno(error, "cannot make %s", path);
    return 0;
}

int gang_local_lay_out(const json_t *staging, const char *folder, struct gang_error *error)
{
    const char *name;
    const json_t *source;
    if (gang_folder_make(folder) < 0)
        return gang_fail_errno(error, "cannot make %s", folder);
    json_object_foreach(json_object_get(staging, "files"), name, source)
        if (place(copy_file, json_string_value(source), folder, name, error) < 0)
            return -1;
    size_t i;
    json_array_foreach(json_object_get(staging, "artifacts"), i, source)
        if (place(symlink, gang_json_text(source, "folder"), folder, gang_json_text(source, "name"),
                  error) < 0)
            return -1;
    return 0;
}
