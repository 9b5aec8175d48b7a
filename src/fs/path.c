#include "fs/path.h"

#include "base/memory.h"
#include "base/text.h"
#include "fs/fs.h"

#include <sodium.h>
#include <string.h>

static const struct {
    const char *scheme;
    enum gang_fs_kind kind;
    const char *advice;
} schemes[] = {
    {"file", GANG_FS_LOCAL},
    {"hdfs", GANG_FS_HDFS},
    {"webhdfs", GANG_FS_HDFS},
    {"swebhdfs", GANG_FS_HDFS},
    {"dbfs", .advice = "give the mounted path, /dbfs/... or /Volumes/..."},
    {"viewfs", .advice = "give the hdfs:// path that its mount table leads to"},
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

/* A password before the host, or a query such as ?sig=. A lone "?" is a wildcard. */
static bool has_credentials(const char *authority)
{
    const char *query = strchr(authority, '?');
    return gang_url_find_password(authority, strchr(authority, '\0')) ||
           (query && query[strcspn(query, "=/")] == '=');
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
    if (advice)
        gang_fail_as(error, GANG_ERROR_ARGUMENT, "Gangline does not read %.*s://; %s", length, path,
                     advice);
    else if (has_credentials(path + length + strlen("://")))
        gang_fail_as(error, GANG_ERROR_ARGUMENT,
                     "a path takes no password and no query, since paths are logged; give "
                     "credentials to fsspec, in its variables or its configuration");
    else
        return GANG_FS_FSSPEC;
    return GANG_FS_NONE;
}

bool gang_fs_is_remote(const char *path)
{
    struct gang_error ignored;
    return gang_fs_kind_of(path, &ignored) == GANG_FS_HDFS || gang_fs_needs_fsspec(path);
}

bool gang_fs_needs_fsspec(const char *path)
{
    struct gang_error ignored;
    return gang_fs_kind_of(path, &ignored) == GANG_FS_FSSPEC;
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
