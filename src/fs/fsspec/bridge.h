/* Object stores, and any other URL that Python's fsspec knows. The drivers are Python, so the
 * process must give this file system their operations; python/gangline/_fsspec does. */
#pragma once

#include "fs/fs.h"

/* Each may be called from any thread. It retries what may pass, and has its own deadline. */
struct gang_fsspec_driver {
    int (*stat)(const char *url, struct gang_fs_status *status, struct gang_error *error);
    /* Calls gang_fsspec_add_entry for each. */
    int (*list)(const char *url, struct gang_fs_listing *listing, struct gang_error *error);
    int (*make_folder)(const char *url, struct gang_error *error);
    int (*remove)(const char *url, bool with_contents, struct gang_error *error);
    int (*rename)(const char *from, const char *to, struct gang_error *error);
    /* Fills the buffer, and fails if the file no longer has that identity. */
    int (*read)(const char *url, uint64_t identity, uint64_t offset, void *buffer, size_t size,
                struct gang_error *error);
    /* The URL then has all of the local file, or else what it had before. */
    int (*upload)(const char *file, const char *url, struct gang_error *error);
};

/* The driver is borrowed for good. */
GANG_API void gang_fsspec_attach(const struct gang_fsspec_driver *driver);
bool gang_fsspec_is_attached(void);

GANG_API int gang_fsspec_add_entry(struct gang_fs_listing *listing, const char *url,
                                   const struct gang_fs_status *status, struct gang_error *error);
