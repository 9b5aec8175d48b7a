/* What a path's text alone tells. fs/fs.h declares the rest of path.c, for other folders. */
#pragma once

#include "base/error.h"

enum gang_fs_kind {
    GANG_FS_NONE,
    GANG_FS_LOCAL,
    GANG_FS_HDFS,
    GANG_FS_FSSPEC,
};

/* By the path's scheme. With GANG_FS_NONE, the error says why. */
enum gang_fs_kind gang_fs_kind_of(const char *path, struct gang_error *error);

/* A fresh, hidden path beside `path`, as a new string; or NULL. */
char *gang_fs_name_draft(const char *path);

/* A local path, less any file://. */
const char *gang_fs_local_path(const char *path);
