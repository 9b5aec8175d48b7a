/* The parts of HDFS's table, as fs/table.h describes them. */
#pragma once

#include "fs/hdfs/webhdfs.h"
#include "fs/table.h"

/* A file's FileStatus object, new; or NULL. */
json_t *gang_hdfs_ask_status(const struct gang_hdfs_path *path, struct gang_fs_status *status,
                             struct gang_error *error);

/* Adds what a DataNode needs for a file in an encryption zone to an error, and returns -1. */
int gang_hdfs_explain_encryption(struct gang_error *error);

int gang_hdfs_stat(const char *text, struct gang_fs_status *status, struct gang_error *error);
int gang_hdfs_list(const char *text, struct gang_fs_listing *listing, struct gang_error *error);
int gang_hdfs_make_folder(const char *text, struct gang_error *error);
int gang_hdfs_remove(const char *text, bool with_contents, struct gang_error *error);
int gang_hdfs_rename(const char *from, const char *to, bool replace, struct gang_error *error);
int gang_hdfs_trash(const char *path, char **url, struct gang_error *error);

/* Sets *located to a new LocatedBlocks object for a range, or to NULL if the server has none. */
int gang_hdfs_ask_blocks(const struct gang_hdfs_path *path, uint64_t offset, uint64_t length,
                         json_t **located, struct gang_error *error);

/* Its last block if that is still being written, borrowed; else NULL. */
const json_t *gang_hdfs_open_block(const json_t *located);

/* Takes *size from what the NameNode has counted to what can be read. */
int gang_hdfs_find_size(const struct gang_hdfs_path *path, uint64_t *size,
                        struct gang_error *error);
int gang_hdfs_measure(struct gang_fs_entry *files, size_t count, struct gang_error *error);

struct gang_fs_reader *gang_hdfs_open(const char *path, struct gang_error *error);
ssize_t gang_hdfs_read(struct gang_fs_reader *reader, uint64_t offset, void *buffer, size_t size,
                       uint64_t until, struct gang_error *error);
json_t *gang_hdfs_locate(struct gang_fs_reader *reader, struct gang_error *error);
void gang_hdfs_close(struct gang_fs_reader *reader);

struct gang_fs_writer *gang_hdfs_create(const char *path, bool exists, int mode,
                                        struct gang_error *error);
int gang_hdfs_write(struct gang_fs_writer *writer, const char *path, const void *bytes, size_t size,
                    struct gang_error *error);
int gang_hdfs_store(struct gang_fs_writer *writer, const char *path, struct gang_error *error);
void gang_hdfs_release(struct gang_fs_writer *writer);
