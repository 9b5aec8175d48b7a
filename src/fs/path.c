#include "fs/path.h"

#include "base/memory.h"
#include "base/text.h"
#include "fs/fs.h"

#include <sodium.h>
#include <string.h>

#define MOUNT_IT "mount it, as with rclone or s3fs, and give the mounted path"
#define USE_MOUNT "give the mounted path, such as /lakehouse/default/Files/... on Fabric"

static const struct {
    const char *scheme;
    enum gang_fs_kind kind;
    const char *advice;
} schemes[] = {
    {"file", GANG_FS_LOCAL},
    {"hdfs", GANG_FS_HDFS},
    {"webhdfs", GANG_FS_HDFS},
    {"swebhdfs", GANG_FS_HDFS},
    {"abfs", .advice = USE_MOUNT},
    {"abfss", .advice = USE_MOUNT},
    {"wasb", .advice = USE_MOUNT},
    {"wasbs", .advice = USE_MOUNT},
    {"dbfs", .advice = "give the mounted path, /dbfs/... or /Volumes/..."},
    {"viewfs", .advice = "give the hdfs:// path that its mount table leads to"},
    {"gs", .advice = "mount it, as with gcsfuse, and give the mounted path"},
    {"s3", .advice = MOUNT_IT},
    {"s3a", .advice = MOUNT_IT},
    {"s3n", .advice = MOUNT_IT},
    {"http", .advice = "download it first; for WebHDFS, write webhdfs://host:port/path"},
    {"https", .advice = "download it first; for WebHDFS, write swebhdfs://host:port/path"},
};

const char *gang_fs_local_path(const char *path)
{
    static const char *const prefixes[] = {"file://localhost/", "file:///", "file:/"};
    for (size_t i = 0; i < GANG_COUNT(prefixes); i++)
        if (strncasecmp(path, prefixes[i], strlen(prefixes[i])) == 0)
            return path + strlen(prefixes[i]) - 1;
    return path;
}

/* After file:// comes a host's name, so "file://data" is not the folder "data". */
static bool names_another_host(const char *path)
{
    return strncasecmp(path, "file://", strlen("file://")) == 0 &&
           gang_fs_local_path(path) == path + strlen("file:");
}

enum gang_fs_kind gang_fs_kind_of(const char *path, struct gang_error *error)
{
    int length = (int)strcspn(path, ":/");
    if (!*path) {
        gang_fail_as(error, GANG_ERROR_ARGUMENT, "the path is empty");
        return GANG_FS_NONE;
    }
    if (!gang_text_starts(path + length, ":/"))
        return GANG_FS_LOCAL;
    if (names_another_host(path)) {
        gang_fail_as(error, GANG_ERROR_ARGUMENT,
                     "file:// takes an absolute path, so three slashes, as in file:///tmp/data");
        return GANG_FS_NONE;
    }
    const char *advice = NULL;
    for (size_t i = 0; i < GANG_COUNT(schemes); i++) {
        if (strncasecmp(path, schemes[i].scheme, (size_t)length) != 0 || schemes[i].scheme[length])
            continue;
        if (schemes[i].kind)
            return schemes[i].kind;
        advice = schemes[i].advice;
    }
    if (!advice && !gang_text_starts(path + length, "://"))
        return GANG_FS_LOCAL;
    gang_fail_as(error, GANG_ERROR_ARGUMENT, "Gangline does not read %.*s://; %s", length, path,
                 advice ? advice : "it reads local paths, hdfs://, webhdfs:// and swebhdfs://");
    return GANG_FS_NONE;
}

bool gang_fs_is_remote(const char *path)
{
    struct gang_error ignored;
    return gang_fs_kind_of(path, &ignored) == GANG_FS_HDFS;
}

bool gang_fs_has_scheme(const char *path)
{
    struct gang_error ignored;
    return *path &&
           (gang_fs_kind_of(path, &ignored) != GANG_FS_LOCAL || gang_fs_local_path(path) != path);
}

char *gang_fs_join(const char *folder, const char *name)
{
    size_t length = strlen(folder);
    return gang_text_print("%s%s%s", folder, !length || folder[length - 1] == '/' ? "" : "/", name);
}

/* Its name leaves the file's out, which may be as long as names can be. */
char *gang_fs_name_draft(const char *path)
{
    const char *slash = strrchr(path, '/');
    return gang_text_print("%.*s.gangline-%08x%08x.draft", slash ? (int)(slash + 1 - path) : 0,
                           path, randombytes_random(), randombytes_random());
}
