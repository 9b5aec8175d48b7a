/* Writing to HDFS, as one upload to a DataNode for each stretch between two stores.
 *
 * WebHDFS cannot append to an erasure-coded file. So a file that is known to grow is made with
 * replicas, whatever its folder's policy; and one that is erasure-coded already grows by pieces,
 * each written as a file of its own and then joined to it. */
#include "fs/hdfs/hdfs.h"

#include "base/json.h"
#include "base/memory.h"

#include <string.h>
#include <sys/stat.h>

enum {
    /* Small writes are gathered, and a small file holds no upload open while it is written. */
    GATHERED = 1 << 20,
};

struct writer {
    struct gang_fs_writer common;
    struct gang_http *http;
    struct gang_buffer gathered;
    bool exists, is_uploading;
    bool is_replicated; /* the file is known not to be erasure-coded */
    char *piece;        /* where the upload goes, if that is to be joined to the file */
    int64_t piece_block_size;
    int mode;
    char datanode[256];
};

struct gang_fs_writer *gang_hdfs_create(const char *path, bool exists, int mode,
                                        struct gang_error *error)
{
    struct writer *writer = calloc(1, sizeof *writer);
    if (!writer) {
        gang_fail_memory(error);
        return NULL;
    }
    *writer = (struct writer){.http = gang_http_create(error), .exists = exists, .mode = mode};
    if (writer->http)
        return &writer->common;
    free(writer);
    return NULL;
}

static bool is_encrypted(const char *text)
{
    struct gang_error ignored;
    GANG_AUTO_HDFS_PATH struct gang_hdfs_path path;
    if (gang_hdfs_path_parse(&path, text, &ignored) < 0)
        return false;
    json_auto_t *facts = gang_hdfs_ask_status(&path, &(struct gang_fs_status){0}, &ignored);
    return gang_json_flag(facts, "encBit");
}

static int fail_there(const struct writer *writer, const char *path, struct gang_error *error)
{
    if (error->code == GANG_ERROR_STORAGE || error->code == GANG_ERROR_TIMEOUT)
        gang_fail_in(error, "DataNode %s", writer->datanode);
    bool was_refused = gang_http_length(writer->http) > 0;
    return was_refused && is_encrypted(path) ? gang_hdfs_explain_encryption(error) : -1;
}

static int send_bytes(struct writer *writer, const char *path, const void *bytes, size_t size,
                      struct gang_error *error)
{
    int result = gang_http_send(writer->http, bytes, size, error);
    if (result > 0 && gang_webhdfs_check(writer->http, error) == 0)
        gang_fail_as(error, GANG_ERROR_STORAGE, "it ended the upload early");
    return result == 0 ? 0 : fail_there(writer, path, error);
}

static int begin_create(struct writer *writer, const struct gang_hdfs_path *path,
                        const char *excluded, bool replicates, struct gang_error *error)
{
    const struct gang_cluster *cluster = path->cluster;
    /* Where the folder has a default ACL, the NameNode takes the unmasked one. */
    struct gang_label mode =
        gang_webhdfs_mode(writer->mode < 0 ? DEFFILEMODE & ~cluster->umask : writer->mode);
    int64_t block_size = writer->piece ? writer->piece_block_size : cluster->block_size;
    struct gang_label blocks = gang_webhdfs_number((uint64_t)block_size);
    struct gang_label replication = gang_webhdfs_number((uint64_t)cluster->replication);
    /* clang-format off */
    const struct gang_webhdfs_call create = {"PUT", "CREATE", {
        "excludedatanodes", excluded,
        "permission", mode.text,
        "unmaskedpermission", writer->mode < 0 ? "666" : NULL,
        "blocksize", block_size ? blocks.text : NULL,
        "replication", cluster->replication ? replication.text : NULL,
        "createflag", replicates ? "CREATE,SHOULD_REPLICATE" : NULL}};
    /* clang-format on */
    if (gang_webhdfs_begin(path, &create, writer->http, writer->datanode, error) == 0)
        return 0;
    if (replicates && error->code == GANG_ERROR_ARGUMENT) /* Hadoop 2 has no erasure coding */
        return begin_create(writer, path, excluded, false, error);
    return -1;
}

static int begin(struct writer *writer, const struct gang_hdfs_path *path, const char *excluded,
                 struct gang_error *error)
{
    if (writer->piece)
        return begin_create(writer, path, excluded, false, error);
    if (!writer->exists)
        return begin_create(writer, path, excluded, writer->common.will_grow, error);
    const struct gang_webhdfs_call append = {"POST", "APPEND", {"excludedatanodes", excluded}};
    return gang_webhdfs_begin(path, &append, writer->http, writer->datanode, error);
}

/* Names a piece, if the file is one that has to grow by pieces. */
static int plan_piece(struct writer *writer, const char *text, struct gang_error *error)
{
    if (!writer->exists || writer->is_replicated)
        return 0;
    GANG_AUTO_HDFS_PATH struct gang_hdfs_path path;
    if (gang_hdfs_path_parse(&path, text, error) < 0)
        return -1;
    json_auto_t *facts = gang_hdfs_ask_status(&path, &(struct gang_fs_status){0}, error);
    if (!facts)
        return -1;
    writer->is_replicated = !gang_json_flag(facts, "ecBit");
    if (writer->is_replicated)
        return 0;
    writer->piece_block_size = gang_json_integer(facts, "blockSize");
    writer->piece = gang_fs_name_draft(text);
    return writer->piece ? 0 : gang_fail_memory(error);
}

static int join_piece(struct writer *writer, const char *text, struct gang_error *error)
{
    GANG_AUTO_HDFS_PATH struct gang_hdfs_path path = {0};
    GANG_AUTO_HDFS_PATH struct gang_hdfs_path piece = {0};
    if (gang_hdfs_path_parse(&path, text, error) < 0 ||
        gang_hdfs_path_parse(&piece, writer->piece, error) < 0)
        return -1;
    const struct gang_webhdfs_call call = {"POST", "CONCAT", {"sources", piece.inner}};
    json_auto_t *answer = NULL;
    if (strchr(piece.inner, ',')) /* it would be taken for two paths */
        gang_fail_as(error, GANG_ERROR_STORAGE, "its folder's path has a comma");
    else
        answer = gang_webhdfs_ask(&path, &call, error);
    if (!answer)
        return gang_fail_as(error, error->code,
                            "it is erasure-coded, and HDFS cannot add to it: %s; write a new file",
                            error->text);
    free(writer->piece);
    writer->piece = NULL;
    return 0;
}

/* The NameNode may send us to a DataNode that has died. Until bytes have left, we can go to
 * another; after that, we no longer have them. */
static int start_upload(struct writer *writer, const char *text, struct gang_error *error)
{
    GANG_AUTO_HDFS_PATH struct gang_hdfs_path path = {0};
    if (plan_piece(writer, text, error) < 0 ||
        gang_hdfs_path_parse(&path, writer->piece ? writer->piece : text, error) < 0)
        return -1;
    GANG_AUTO_DETOUR struct gang_detour detour = {0};
    const struct gang_buffer *first = &writer->gathered;
    do {
        if (begin(writer, &path, gang_detour_text(&detour), error) < 0)
            return -1;
        if (send_bytes(writer, text, first->data, first->size, error) == 0)
            return 0;
    } while (!gang_http_has_sent(writer->http) && error->code == GANG_ERROR_STORAGE &&
             gang_detour_avoid(&detour, path.cluster, writer->datanode));
    return -1;
}

static int send_gathered(struct writer *writer, const char *path, struct gang_error *error)
{
    struct gang_buffer *gathered = &writer->gathered;
    int result = writer->is_uploading
                     ? send_bytes(writer, path, gathered->data, gathered->size, error)
                     : start_upload(writer, path, error);
    writer->is_uploading = true;
    gang_buffer_clear(gathered);
    return result;
}

int gang_hdfs_write(struct gang_fs_writer *common, const char *path, const void *bytes, size_t size,
                    struct gang_error *error)
{
    struct writer *writer = (struct writer *)common;
    size_t kept = GANG_MIN(size, GATHERED - writer->gathered.size);
    gang_buffer_append(&writer->gathered, bytes, kept);
    if (writer->gathered.failed)
        return gang_fail_memory(error);
    if (writer->gathered.size < GATHERED)
        return 0;
    if (send_gathered(writer, path, error) < 0)
        return -1;
    return send_bytes(writer, path, (const char *)bytes + kept, size - kept, error);
}

int gang_hdfs_store(struct gang_fs_writer *common, const char *path, struct gang_error *error)
{
    struct writer *writer = (struct writer *)common;
    if (writer->exists && !writer->is_uploading && !writer->gathered.size)
        return 0;
    if (send_gathered(writer, path, error) < 0)
        return -1;
    writer->is_uploading = false;
    writer->exists = true;
    if (gang_webhdfs_check(writer->http, error) < 0)
        return fail_there(writer, path, error);
    return writer->piece ? join_piece(writer, path, error) : 0;
}

void gang_hdfs_release(struct gang_fs_writer *common)
{
    struct writer *writer = (struct writer *)common;
    gang_http_destroy(writer->http);
    gang_buffer_free(&writer->gathered);
    struct gang_error ignored;
    if (writer->piece)
        gang_hdfs_remove(writer->piece, false, &ignored);
    free(writer->piece);
}
