/* Files by path, on this machine, on HDFS or on an object store. A path is plain, or starts with
 * file://, hdfs://, webhdfs://, swebhdfs:// or a scheme of fsspec's; what follows is taken as it
 * is, so % is only a character.
 *
 * What is exported here is for the Python package alone, and may change. A reader or a writer is
 * for one thread at a time. Every error names the path. */
#pragma once

#include <gangline/error.h>

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum {
    GANG_FS_MOST_DEPTH = 32 /* of the folders in a folder */
};

struct gang_fs_status {
    uint64_t size;
    int64_t modified_ns;
    uint64_t identity; /* a file that takes this one's place has another */
    uint64_t device;   /* of a local file, whose identity is unique only there */
    int mode;          /* the permission bits */
    bool is_folder;
    bool is_special; /* a pipe, a device, or a link that leads nowhere */
    bool is_link;    /* the rest is of what it leads to */
};

struct gang_fs_entry {
    char *path;
    const char *name; /* the end of `path` */
    struct gang_fs_status status;
};

/* All zeroes is an empty one. */
struct gang_fs_listing {
    struct gang_fs_entry *entries;
    size_t count, capacity;
};

GANG_API void gang_fs_listing_free(struct gang_fs_listing *listing);

#define GANG_AUTO_LISTING __attribute__((cleanup(gang_fs_listing_free)))

/* Of a file on HDFS that is still being written, this and gang_fs_list give the size that the
 * NameNode has counted, which may be less than can be read. */
GANG_API int gang_fs_stat(const char *path, struct gang_fs_status *status,
                          struct gang_error *error);

/* The same, with the size that can be read, for one more call to HDFS. gang_fs_find_files and
 * gang_fs_open give that size too. */
GANG_API int gang_fs_measure(const char *path, struct gang_fs_status *status,
                             struct gang_error *error);

/* Adds what a folder holds to the listing, in order of name. */
GANG_API int gang_fs_list(const char *path, struct gang_fs_listing *listing,
                          struct gang_error *error);

/* Adds the path itself if it exists, else what it matches as a pattern, with *, ?, [a-z], {a,b} and
 * **. It is an error if that is nothing. */
GANG_API int gang_fs_match(const char *pattern, struct gang_fs_listing *listing,
                           struct gang_error *error);

/* The same, but a folder stands for the files at any depth in it; and neither that nor a wildcard
 * takes those that Hadoop hides, whose names start with a dot or an underscore. A file that several
 * links lead to is added once. */
GANG_API int gang_fs_find_files(const char *pattern, struct gang_fs_listing *listing,
                                struct gang_error *error);

/* Also makes any that are missing above it. It may exist already. */
GANG_API int gang_fs_make_folder(const char *path, struct gang_error *error);

GANG_API int gang_fs_remove(const char *path, bool with_contents, struct gang_error *error);

/* In place of any file that is there. It takes one step, but on an object store it copies. */
GANG_API int gang_fs_rename(const char *from, const char *to, struct gang_error *error);

/* The same, but it is an error if anything is there. */
int gang_fs_rename_new(const char *from, const char *to, struct gang_error *error);

/* Moves a file or folder to its file system's trash. Returns 1 and sets *place to a new string; or
 * returns 0 and leaves it alone, if there is no trash or it is in the trash already. */
int gang_fs_trash(const char *path, char **place, struct gang_error *error);

bool gang_fs_is_remote(const char *path);
bool gang_fs_needs_fsspec(const char *path);
bool gang_fs_has_scheme(const char *path);

/* A new string, or NULL. */
char *gang_fs_join(const char *folder, const char *name);

struct gang_fs_reader {
    const struct gang_fs *fs;
    char *path;
    struct gang_fs_status status; /* when it was opened */
    int fd;                       /* of a local file; else -1 */
};

GANG_API struct gang_fs_reader *gang_fs_open(const char *path, struct gang_error *error);
GANG_API void gang_fs_close(struct gang_fs_reader *reader);

/* Gives fewer bytes than `size` only at the end of the file. `until` is the offset up to which the
 * caller will go on reading in order, or 0 if it does not know. */
GANG_API ssize_t gang_fs_read(struct gang_fs_reader *reader, uint64_t offset, void *buffer,
                              size_t size, uint64_t until, struct gang_error *error);

/* Where a file's blocks are stored, as a new array of [offset, size, [names and addresses of the
 * hosts]]. It is empty for a local file. */
json_t *gang_fs_locate(struct gang_fs_reader *reader, struct gang_error *error);

enum gang_fs_mode {
    GANG_FS_REPLACE,
    GANG_FS_NEW,    /* it is an error if the file exists */
    GANG_FS_APPEND, /* this alone writes in place, and makes the file at once */
};

/* Writes to a hidden draft beside the file, which shows under its name only when it is published.
 * On HDFS and object stores, missing folders above it are made. */
GANG_API struct gang_fs_writer *gang_fs_create(const char *path, enum gang_fs_mode mode,
                                               struct gang_error *error);

GANG_API int gang_fs_write(struct gang_fs_writer *writer, const void *bytes, size_t size,
                           struct gang_error *error);

/* Stores all that was written, under the file's name. Later writes add to it in place. After any
 * failure of the writer, this fails too. */
GANG_API int gang_fs_publish(struct gang_fs_writer *writer, struct gang_error *error);

/* The same, for a file that more will be added to, which HDFS then stores as suits that. */
int gang_fs_flush(struct gang_fs_writer *writer, struct gang_error *error);

/* Frees the writer, and removes a draft that was not published. */
GANG_API void gang_fs_release(struct gang_fs_writer *writer);
