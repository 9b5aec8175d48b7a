/* How much of a file can be read. Of a file that is open for writing, the NameNode knows the last
 * block's length only as of its first flush, and a DataNode has to be asked for the rest. */
#include "fs/hdfs/hdfs.h"

#include "base/json.h"
#include "base/memory.h"

#include <pthread.h>

enum {
    FILES_FOR_A_THREAD = 16,
    MOST_THREADS = GANG_MOST_IDLE_CLIENTS,
};

/* Many files, which threads take in turn. */
struct batch {
    struct gang_fs_entry *files;
    size_t count;
    atomic_size_t next;
    atomic_bool has_failed;
    struct gang_error *error; /* for the first thread that fails */
};

int gang_hdfs_ask_blocks(const struct gang_hdfs_path *path, uint64_t offset, uint64_t length,
                         json_t **located, struct gang_error *error)
{
    struct gang_label from = gang_webhdfs_number(offset), how_much = gang_webhdfs_number(length);
    const struct gang_webhdfs_call call = {
        "GET", "GET_BLOCK_LOCATIONS", {"offset", from.text, "length", how_much.text}};
    json_auto_t *answer = gang_webhdfs_ask(path, &call, error);
    *located = json_incref(json_object_get(answer, "LocatedBlocks"));
    return answer || error->code == GANG_ERROR_ARGUMENT ? 0 : -1; /* a gateway does not tell */
}

const json_t *gang_hdfs_open_block(const json_t *located)
{
    const json_t *last = json_object_get(located, "lastLocatedBlock");
    bool is_open = json_is_false(json_object_get(located, "isLastBlockComplete"));
    return is_open && json_is_object(last) ? last : NULL;
}

/* A DataNode answers OPEN with the length that Hadoop's own client sees, in Content-Length. The
 * NameNode redirects only an offset that it has counted. */
static int ask_datanode(const struct gang_hdfs_path *path, struct gang_http *http, uint64_t counted,
                        uint64_t *size, struct gang_error *error)
{
    uint64_t offset = counted ? counted - 1 : 0;
    struct gang_label from = gang_webhdfs_number(offset);
    GANG_AUTO_DETOUR struct gang_detour detour = {0};
    char datanode[256];
    do {
        const struct gang_webhdfs_call call = {
            "GET", "OPEN", {"offset", from.text, "excludedatanodes", gang_detour_text(&detour)}};
        if (gang_webhdfs_begin(path, &call, http, datanode, error) < 0)
            return -1;
        if (gang_webhdfs_check(http, error) < 0)
            continue;
        int64_t rest = gang_http_length(http);
        if (rest < 0)
            return gang_fail_as(error, GANG_ERROR_STORAGE, "%s does not give it", datanode);
        *size = offset + (uint64_t)rest;
        return 0;
    } while (gang_detour_avoid(&detour, path->cluster, datanode));
    return gang_fail_in(error, "DataNode %s", datanode);
}

int gang_hdfs_find_size(const struct gang_hdfs_path *path, uint64_t *size, struct gang_error *error)
{
    json_auto_t *located = NULL;
    if (gang_hdfs_ask_blocks(path, 0, 1, &located, error) < 0)
        return -1;
    /* It may have been closed since its status was given. */
    *size = GANG_MAX(*size, (uint64_t)GANG_MAX(gang_json_integer(located, "fileLength"), 0));
    if (!gang_hdfs_open_block(located))
        return 0;
    struct gang_fs_status now;
    json_auto_t *facts = gang_hdfs_ask_status(path, &now, error);
    if (!facts)
        return -1;
    if (gang_json_flag(facts, "ecBit"))
        return 0; /* hflush does nothing to an erasure-coded file */
    struct gang_http *http = gang_http_create(error);
    int result = http ? ask_datanode(path, http, now.size, size, error) : -1;
    gang_http_destroy(http);
    return result < 0 ? gang_fail_in(error, "it is being written, and its length is not known") : 0;
}

static int measure_one(struct gang_fs_entry *file, struct gang_error *error)
{
    GANG_AUTO_HDFS_PATH struct gang_hdfs_path path;
    if (gang_hdfs_path_parse(&path, file->path, error) == 0 &&
        gang_hdfs_find_size(&path, &file->status.size, error) == 0)
        return 0;
    /* A file that may not be read, or has gone, is an error only to whoever opens it. */
    if (error->code == GANG_ERROR_DENIED || error->code == GANG_ERROR_NOT_FOUND)
        return 0;
    return gang_fail_in(error, "%s", file->path);
}

static void *measure_some(void *context)
{
    struct batch *batch = context;
    struct gang_error error;
    for (size_t i; !batch->has_failed && (i = batch->next++) < batch->count;)
        if (measure_one(&batch->files[i], &error) < 0 && !atomic_exchange(&batch->has_failed, true))
            *batch->error = error;
    return NULL;
}

/* A listing does not say which files are open, so each costs a call. */
int gang_hdfs_measure(struct gang_fs_entry *files, size_t count, struct gang_error *error)
{
    struct batch batch = {files, count, .error = error};
    pthread_t helpers[MOST_THREADS - 1];
    size_t wanted = GANG_MIN(count / FILES_FOR_A_THREAD, GANG_COUNT(helpers)), started = 0;
    while (started < wanted && pthread_create(&helpers[started], NULL, measure_some, &batch) == 0)
        started++;
    measure_some(&batch);
    while (started)
        pthread_join(helpers[--started], NULL);
    return batch.has_failed ? -1 : 0;
}
