/* What matching a pattern shares with finding the files of its matches. */
#pragma once

#include "fs/table.h"

#define GANG_FS_HIDDEN_BY_HADOOP "._"

/* Whether a name starts with one of the characters of `hiding`. As in Spark, the folder of a
 * partition such as _day=1 is not hidden. */
bool gang_fs_is_hidden(const char *name, const char *hiding);

/* As gang_fs_match. No wildcard stands for a character of `hiding` at a name's start. With a set
 * `visited`, a folder that several links lead to is searched by one of them only. */
int gang_fs_match_hiding(const char *pattern, const char *hiding, json_t *visited,
                         struct gang_fs_listing *listing, struct gang_error *error);

/* Records in the object `visited` that a file or folder has been reached for `purpose`, by whatever
 * name. Returns 1 the first time, 0 after that, or -1. */
int gang_fs_visit(json_t *visited, const struct gang_fs_entry *entry, const char *purpose,
                  struct gang_error *error);

/* Fails if `depth` is over GANG_FS_MOST_DEPTH. */
int gang_fs_check_depth(const char *path, int depth, struct gang_error *error);

/* Sorts the entries from `first` on by path, and drops those that repeat one. */
void gang_fs_listing_sort(struct gang_fs_listing *listing, size_t first);
