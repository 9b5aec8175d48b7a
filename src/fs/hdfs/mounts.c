#include "fs/hdfs/mounts.h"

#include "base/memory.h"
#include "base/text.h"
#include "fs/hdfs/site.h"

#include <string.h>

#define PREFIX "fs.viewfs.mounttable."

static int refuse(const char *key, struct gang_error *error)
{
    return gang_fail_as(error, GANG_ERROR_STORAGE,
                        "Gangline cannot follow the mount table's %s; write webhdfs://, with the "
                        "name service and the path that the table leads to",
                        key);
}

/* `kind` is the end of `key`, after the table's name. */
static int add_link(json_t *table, const char *key, const char *kind, json_t *target,
                    struct gang_error *error)
{
    const char *point = "";
    if (gang_text_starts(kind, "link./"))
        point = kind + strlen("link.");
    else if (!gang_text_starts(kind, "link"))
        return 0;
    else if (!gang_text_is_among(kind, "linkFallback linkMergeSlash"))
        return refuse(key, error);
    size_t length = strlen(point);
    while (length && point[length - 1] == '/')
        length--;
    return json_object_setn(table, point, length, target) < 0 ? gang_fail_memory(error) : 0;
}

int gang_mounts_read(const json_t *site, const char *scheme, const char *host, json_t **table,
                     struct gang_error *error)
{
    const char *class = gang_site_get(site, "fs.%s.impl", scheme);
    if (!class ||
        !gang_text_is_among(class, "org.apache.hadoop.hdfs.ViewDistributedFileSystem "
                                   "org.apache.hadoop.fs.viewfs.ViewFileSystemOverloadScheme"))
        return 0;
    if (gang_site_get(site, PREFIX "path"))
        return refuse(PREFIX "path", error);
    GANG_AUTO_FREE char *prefix = gang_text_print(PREFIX "%s.", host);
    json_auto_t *links = json_object();
    if (!prefix || !links)
        return gang_fail_memory(error);
    const char *key;
    json_t *target;
    json_object_foreach((json_t *)site, key, target)
        if (gang_text_starts(key, prefix) &&
            add_link(links, key, key + strlen(prefix), target, error) < 0)
            return -1;
    if (json_object_size(links))
        *table = json_incref(links);
    return 0;
}

const char *gang_mounts_follow(const json_t *table, const char *path, const char **rest)
{
    for (const char *end = path + strlen(path); end;
         end = memrchr(path, '/', (size_t)(end - path))) {
        const json_t *target = json_object_getn(table, path, (size_t)(end - path));
        *rest = end;
        if (target)
            return json_string_value(target);
    }
    return NULL;
}

json_t *gang_mounts_list(const json_t *table, const char *path)
{
    size_t length = gang_text_is(path, "/") ? 0 : strlen(path);
    json_t *names = json_object();
    const char *point;
    json_t *target;
    json_object_foreach((json_t *)table, point, target) {
        if (strncmp(point, path, length) != 0 || point[length] != '/')
            continue;
        const char *name = point + length + 1;
        json_object_setn_new(names, name, strcspn(name, "/"), json_true());
    }
    return names;
}
