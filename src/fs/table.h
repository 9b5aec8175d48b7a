/* What a file system provides. An error here gives only the cause; fs.c adds the path. */
#pragma once

#include "base/error.h"
#include "fs/fs.h"
#include "fs/path.h"

/* Each file system's readers and writers begin with the common part, which fs.c fills and frees. */
struct gang_fs_writer {
    const struct gang_fs *fs;
    char *path;
    char *draft; /* NULL once it is published, or if it writes in place */
    bool replaces;
    bool will_grow; /* more is likely to be added after it is stored */
    uint64_t written;
    struct gang_error failure; /* its first, if the code is not 0 */
};

struct gang_fs {
    bool stores_whole_files; /* `store` shows all of a file or none, so it needs no draft */

    int (*stat)(const char *path, struct gang_fs_status *status, struct gang_error *error);
    int (*list)(const char *path, struct gang_fs_listing *listing, struct gang_error *error);
    int (*make_folder)(const char *path, struct gang_error *error);
    int (*remove)(const char *path, bool with_contents, struct gang_error *error);
    int (*rename)(const char *from, const char *to, bool replace, struct gang_error *error);

    /* These two are optional. `measure` raises each file's size to what can be read of it, and its
     * error names the file. `trash` is as gang_fs_trash. */
    int (*measure)(struct gang_fs_entry *files, size_t count, struct gang_error *error);
    int (*trash)(const char *path, char **place, struct gang_error *error);

    struct gang_fs_reader *(*open)(const char *path, struct gang_error *error);
    /* At least a byte, of a range that lies within the file. */
    ssize_t (*read)(struct gang_fs_reader *reader, uint64_t offset, void *buffer, size_t size,
                    uint64_t until, struct gang_error *error);
    json_t *(*locate)(struct gang_fs_reader *reader, struct gang_error *error);
    void (*close)(struct gang_fs_reader *reader);

    /* Adds to a file that `exists`, or makes one with `mode`, which is -1 for the usual. */
    struct gang_fs_writer *(*create)(const char *path, bool exists, int mode,
                                     struct gang_error *error);
    /* `path` is where the file is now. */
    int (*write)(struct gang_fs_writer *writer, const char *path, const void *bytes, size_t size,
                 struct gang_error *error);
    int (*store)(struct gang_fs_writer *writer, const char *path, struct gang_error *error);
    void (*release)(struct gang_fs_writer *writer);
};

extern const struct gang_fs gang_local_fs, gang_hdfs, gang_fsspec;

/* The file system of a path, or NULL. */
const struct gang_fs *gang_fs_of(const char *path, struct gang_error *error);

/* Calls `measure` on files that are all of one file system. There must be at least one. */
int gang_fs_measure_all(struct gang_fs_entry *files, size_t count, struct gang_error *error);

/* Takes over `path`, which may be NULL for want of memory. */
int gang_fs_listing_add(struct gang_fs_listing *listing, char *path,
                        const struct gang_fs_status *status, struct gang_error *error);
