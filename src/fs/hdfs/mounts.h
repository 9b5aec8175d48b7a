/* The mount table that a client's site files can lay over hdfs://, by setting fs.hdfs.impl to
 * ViewFileSystemOverloadScheme or ViewDistributedFileSystem. A table is an object from each mount
 * point to the URL that it leads to. The fallback is the mount point "". */
#pragma once

#include "base/error.h"

#include <jansson.h>

/* Sets *table to a new one, or leaves it alone if this scheme and host have none. */
int gang_mounts_read(const json_t *site, const char *scheme, const char *host, json_t **table,
                     struct gang_error *error);

/* The URL of the innermost mount point that holds `path`, with *rest set to the part of the path
 * below it; or NULL. Both are borrowed. */
const char *gang_mounts_follow(const json_t *table, const char *path, const char **rest);

/* The names that the table puts into the folder `path`, as the keys of a new object. */
json_t *gang_mounts_list(const json_t *table, const char *path);
