/* Reading a file on HDFS: as a stream of one block's bytes from one DataNode, which is begun anew
 * after a seek, at the block's end, and on another DataNode after a failure. The stream is direct
 * if it can be, and else goes through that DataNode's WebHDFS. */
#include "fs/hdfs/hdfs.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/socket.h"
#include "base/text.h"
#include "fs/hdfs/datanode.h"

#include <netdb.h>
#include <string.h>

enum {
    BLOCKS_AT_ONCE = 256,
    LEAST_REQUEST = 64 << 10,
    LEAST_ROUNDS = 2, /* of trying every way to a block, after asking where it is */
    FIRST_PAUSE_MS = 500,
    LONGEST_PAUSE_MS = 3000,
    BLOCKS_KEPT_MS = 600000, /* their tokens end, and they may move */
};

struct reader {
    struct gang_fs_reader common;
    struct gang_hdfs_path path;
    uint64_t block_size;
    uint64_t counted_size; /* by the NameNode, which is less if the file is being written */
    bool is_encrypted;
    bool is_plain;  /* neither erasure-coded nor encrypted, so that blocks hold the file's bytes */
    json_t *blocks; /* some of the file's LocatedBlocks, in order */
    int64_t blocks_time;
    pid_t process; /* whose connections these are */
    struct gang_datanode datanode;
    struct gang_http *http;
    bool is_direct;
    char source[300];       /* the DataNode of the stream, and the way to it */
    uint64_t position, end; /* of the stream; they are equal if there is none */
    uint64_t in_order;      /* how much has been read since the last seek */
};

/* A read, and what has failed it so far: an object from each source to its reason. */
struct attempt {
    uint64_t offset, until;
    void *buffer;
    size_t size;
    json_t *failures;
    int bad_copies;
    bool is_hopeless; /* waiting would not help */
};

/* In a child of fork. To close the HTTP client in good order would end the parent's TLS session. */
static void leave_parents_streams(struct reader *reader)
{
    if (reader->process == getpid())
        return;
    reader->process = getpid();
    gang_datanode_close(&reader->datanode);
    reader->http = NULL;
    reader->end = reader->position;
}

void gang_hdfs_close(struct gang_fs_reader *common)
{
    struct reader *reader = (struct reader *)common;
    leave_parents_streams(reader);
    gang_datanode_close(&reader->datanode);
    gang_http_destroy(reader->http);
    json_decref(reader->blocks);
    gang_hdfs_path_free(&reader->path);
}

static uint64_t start_of(const json_t *block)
{
    return (uint64_t)GANG_MAX(gang_json_integer(block, "startOffset"), 0);
}

static uint64_t size_of(const json_t *block)
{
    return (uint64_t)GANG_MAX(gang_json_integer(json_object_get(block, "block"), "numBytes"), 0);
}

/* Every request names the file by its path, at which there may be another by now. */
static int check_unchanged(const struct reader *reader, struct gang_error *error)
{
    struct gang_fs_status now;
    json_auto_t *facts = gang_hdfs_ask_status(&reader->path, &now, error);
    uint64_t identity = reader->common.status.identity;
    if (facts && (now.identity != identity || now.size < reader->counted_size))
        return gang_fail_as(error, GANG_ERROR_STORAGE, "it has changed since it was opened");
    return facts ? 0 : -1;
}

/* A block that is being written goes first, with the length that was found for it. */
static int add_open_block(struct reader *reader, const json_t *block, struct gang_error *error)
{
    uint64_t size = reader->common.status.size;
    if (!block || start_of(block) >= size)
        return 0;
    json_auto_t *copy = json_deep_copy(block);
    json_t *length = json_integer((json_int_t)(size - start_of(block)));
    if (json_object_set_new(json_object_get(copy, "block"), "numBytes", length) < 0 ||
        json_array_insert(reader->blocks, 0, copy) < 0)
        return gang_fail_as(error, GANG_ERROR_STORAGE, "its last block cannot be located");
    return 0;
}

static int ask_for_blocks(struct reader *reader, uint64_t offset, struct gang_error *error)
{
    json_auto_t *located = NULL;
    uint64_t length = BLOCKS_AT_ONCE * reader->block_size;
    if (gang_hdfs_ask_blocks(&reader->path, offset, length, &located, error) < 0)
        return -1;
    json_decref(reader->blocks);
    reader->blocks = json_incref(json_object_get(located, "locatedBlocks"));
    reader->is_plain = reader->is_plain && reader->blocks;
    reader->blocks_time = gang_now_ms();
    if (add_open_block(reader, gang_hdfs_open_block(located), error) == 0 &&
        check_unchanged(reader, error) == 0)
        return 0;
    json_array_clear(reader->blocks);
    return -1;
}

static int open_reader(struct reader *reader, const char *text, struct gang_error *error)
{
    struct gang_fs_status *status = &reader->common.status;
    if (gang_hdfs_path_parse(&reader->path, text, error) < 0)
        return -1;
    json_auto_t *facts = gang_hdfs_ask_status(&reader->path, status, error);
    if (!facts || status->is_folder)
        return facts ? 0 : -1;
    reader->counted_size = status->size;
    reader->block_size = (uint64_t)GANG_MAX(gang_json_integer(facts, "blockSize"), LEAST_REQUEST);
    reader->is_encrypted = gang_json_flag(facts, "encBit");
    reader->is_plain = !gang_json_flag(facts, "ecBit") && !reader->is_encrypted;
    reader->datanode.timeout_ms = reader->path.cluster->timeout_ms;

    return gang_hdfs_find_size(&reader->path, &status->size, error);
}

struct gang_fs_reader *gang_hdfs_open(const char *text, struct gang_error *error)
{
    struct reader *reader = calloc(1, sizeof *reader);
    if (!reader) {
        gang_fail_memory(error);
        return NULL;
    }
    reader->common.fd = reader->datanode.fd = -1;
    reader->process = getpid();
    if (open_reader(reader, text, error) == 0)
        return &reader->common;
    gang_hdfs_close(&reader->common);
    free(reader);
    return NULL;
}

static const json_t *known_block(const struct reader *reader, uint64_t offset)
{
    for (size_t i = 0; i < json_array_size(reader->blocks); i++) {
        const json_t *block = json_array_get(reader->blocks, i);
        if (offset >= start_of(block) && offset - start_of(block) < size_of(block))
            return block;
    }
    return NULL;
}

/* Sets *block to NULL if the NameNode does not say. It is borrowed until the next call. */
static int find_block(struct reader *reader, uint64_t offset, const json_t **block,
                      struct gang_error *error)
{
    *block =
        gang_now_ms() - reader->blocks_time < BLOCKS_KEPT_MS ? known_block(reader, offset) : NULL;
    if (*block || !reader->is_plain)
        return 0;
    uint64_t stride = BLOCKS_AT_ONCE * reader->block_size;
    if (ask_for_blocks(reader, offset - offset % stride, error) < 0)
        return -1;
    *block = known_block(reader, offset);
    return 0;
}

json_t *gang_hdfs_locate(struct gang_fs_reader *common, struct gang_error *error)
{
    json_auto_t *all = json_array();
    const json_t *block;
    for (uint64_t offset = 0; offset < common->status.size;
         offset = start_of(block) + size_of(block)) {
        if (find_block((struct reader *)common, offset, &block, error) < 0)
            return NULL;
        if (!block)
            break;
        json_t *hosts = json_array();
        const json_t *copies = json_object_get(block, "locations");
        for (size_t i = 0; i < json_array_size(copies); i++) {
            json_array_append(hosts, json_object_get(json_array_get(copies, i), "hostName"));
            json_array_append(hosts, json_object_get(json_array_get(copies, i), "ipAddr"));
        }
        json_array_append_new(all, json_pack("[IIo]", (json_int_t)start_of(block),
                                             (json_int_t)size_of(block), hosts));
    }
    return json_incref(all);
}

static ssize_t receive(struct reader *reader, const struct attempt *attempt,
                       struct gang_error *error)
{
    size_t size = GANG_MIN(attempt->size, reader->end - reader->position);
    ssize_t got = reader->is_direct
                      ? gang_datanode_receive(&reader->datanode, attempt->buffer, size, error)
                      : gang_http_receive(reader->http, attempt->buffer, size, error);
    if (got <= 0) {
        reader->end = reader->position;
        return got < 0 ? -1 : gang_fail_as(error, GANG_ERROR_STORAGE, "it sent too little");
    }
    reader->position += (uint64_t)got;
    reader->in_order += (uint64_t)got;
    return got;
}

static void note_failure(struct reader *reader, struct attempt *attempt,
                         const struct gang_error *error)
{
    reader->end = reader->position;
    json_object_set_new(attempt->failures, reader->source, gang_json_string(error->text));
    if (error->code == GANG_ERROR_DATA)
        attempt->bad_copies++;
    else
        gang_cluster_shun(reader->path.cluster, reader->source);
}

static struct gang_label endpoint_of(const struct reader *reader, const json_t *copy)
{
    char address[NI_MAXHOST];
    struct addrinfo *found = NULL;
    snprintf(address, sizeof address, "%s", gang_json_text(copy, "ipAddr"));
    if (reader->path.cluster->uses_host_names &&
        getaddrinfo(gang_json_text(copy, "hostName"), NULL, NULL, &found) == 0) {
        getnameinfo(found->ai_addr, found->ai_addrlen, address, sizeof address, NULL, 0,
                    NI_NUMERICHOST);
        freeaddrinfo(found);
    }
    return gang_endpoint(address, gang_json_int_or(copy, "xferPort", 0));
}

/* Tries the copies, nearest first, that are `shunned` or that are not. Returns 0 if none served. */
static ssize_t try_direct(struct reader *reader, struct attempt *attempt, const json_t *block,
                          bool shunned, struct gang_error *error)
{
    const json_t *copies = json_object_get(block, "locations");
    for (size_t i = 0; i < json_array_size(copies); i++) {
        const json_t *copy = json_array_get(copies, i);
        snprintf(reader->source, sizeof reader->source, "%s:%d", gang_json_text(copy, "hostName"),
                 gang_json_int_or(copy, "xferPort", 0));
        if (json_object_get(attempt->failures, reader->source) ||
            gang_cluster_shuns(reader->path.cluster, reader->source) != shunned)
            continue;
        uint64_t start = start_of(block);
        reader->is_direct = true;
        reader->end = GANG_MIN(attempt->until, start + size_of(block));
        ssize_t got =
            gang_datanode_request(&reader->datanode, endpoint_of(reader, copy).text, block,
                                  attempt->offset - start, reader->end - start, error);
        if (got == 0 && (got = receive(reader, attempt, error)) > 0)
            return got;
        note_failure(reader, attempt, error);
    }
    return 0;
}

static int begin_web(struct reader *reader, uint64_t offset, uint64_t end, const char *excluded,
                     struct gang_error *error)
{
    /* The NameNode refuses an offset that it has not counted, which the DataNode then takes. */
    uint64_t counted = reader->counted_size;
    struct gang_label wanted = gang_webhdfs_number(offset),
                      known = gang_webhdfs_number(GANG_MIN(offset, counted ? counted - 1 : 0)),
                      length = gang_webhdfs_number(end - offset);
    const struct gang_webhdfs_call call = {
        "GET",
        "OPEN",
        {"offset", known.text, "length", length.text, "excludedatanodes", excluded},
        .datanode_offset = wanted.text};
    return gang_webhdfs_begin(&reader->path, &call, reader->http, reader->source, error);
}

/* The NameNode names no DataNode while it knows of none that has the block. */
static int note_no_redirect(struct attempt *attempt, const struct gang_error *error)
{
    if (json_object_size(attempt->failures))
        return 0;
    if (error->code != GANG_ERROR_STORAGE)
        return -1;
    json_object_set_new(attempt->failures, "the NameNode", gang_json_string(error->text));
    return 0;
}

/* Returns 0 if no DataNode served, and -1 for a refusal that is final. */
static ssize_t try_web(struct reader *reader, struct attempt *attempt, struct gang_error *error)
{
    uint64_t offset = attempt->offset;
    uint64_t end =
        GANG_MIN(attempt->until, offset - offset % reader->block_size + reader->block_size);
    GANG_AUTO_DETOUR struct gang_detour detour = {0};
    if (!reader->http && !(reader->http = gang_http_create(error)))
        return -1;
    do {
        if (begin_web(reader, offset, end, gang_detour_text(&detour), error) < 0)
            return note_no_redirect(attempt, error);
        if (json_object_get(attempt->failures, reader->source))
            continue;
        ssize_t got = gang_webhdfs_check(reader->http, error);
        if (got == 0 && check_unchanged(reader, error) < 0)
            return -1;
        if (got < 0 && reader->is_encrypted && gang_http_length(reader->http) > 0)
            return gang_hdfs_explain_encryption(error); /* it has answered, with a refusal */
        reader->is_direct = false;
        reader->end = end;
        if (got == 0 && (got = receive(reader, attempt, error)) > 0)
            return got;
        note_failure(reader, attempt, error);
        if (error->code == GANG_ERROR_DENIED || error->code == GANG_ERROR_NOT_FOUND)
            return -1;
    } while (gang_detour_avoid(&detour, reader->path.cluster, reader->source));
    return 0;
}

/* WebHDFS comes before the shunned: if they are behind a firewall, each would cost a time-out. */
static ssize_t try_every_way(struct reader *reader, struct attempt *attempt,
                             struct gang_error *error)
{
    const json_t *block = NULL;
    if (reader->path.cluster->allows_direct &&
        find_block(reader, attempt->offset, &block, error) < 0)
        return -1;
    ssize_t got = try_direct(reader, attempt, block, false, error);
    size_t copies = json_array_size(json_object_get(block, "locations"));
    attempt->is_hopeless = copies && (size_t)attempt->bad_copies >= copies;
    if (!got && !attempt->is_hopeless)
        got = try_web(reader, attempt, error);
    return got ? got : try_direct(reader, attempt, block, true, error);
}

static int give_up(const struct attempt *attempt, int64_t waited_ms, struct gang_error *error)
{
    GANG_AUTO_BUFFER struct gang_buffer reasons = {0};
    const char *source;
    json_t *reason;
    json_object_foreach(attempt->failures, source, reason)
        gang_buffer_print(&reasons, "%s%s: %s", reasons.size ? "; " : "", source,
                          json_string_value(reason));
    if (attempt->is_hopeless)
        return gang_fail_as(error, GANG_ERROR_DATA, "no DataNode gives its block: %s",
                            gang_buffer_text(&reasons));
    return gang_fail_as(error, attempt->bad_copies ? GANG_ERROR_DATA : GANG_ERROR_STORAGE,
                        "waited %s for a DataNode to give its block: %s",
                        gang_duration_label(waited_ms).text, gang_buffer_text(&reasons));
}

/* The only DataNode that has the block may be restarting. */
static ssize_t try_until_served(struct reader *reader, struct attempt *attempt,
                                struct gang_error *error)
{
    int64_t timeout = reader->path.cluster->timeout_ms;
    int64_t deadline = gang_now_ms() + timeout;
    json_auto_t *failures = attempt->failures = json_object();
    int pause = FIRST_PAUSE_MS;
    for (int round = 1;; round++) {
        ssize_t got = try_every_way(reader, attempt, error);
        if (got)
            return got;
        if (round >= LEAST_ROUNDS && (attempt->is_hopeless || gang_now_ms() >= deadline))
            return give_up(attempt, timeout, error);
        gang_sleep_ms(pause);
        pause = GANG_MIN(2 * pause, LONGEST_PAUSE_MS);
        if (check_unchanged(reader, error) < 0)
            return -1;
        json_array_clear(reader->blocks);
        json_object_clear(failures);
        attempt->bad_copies = 0;
    }
}

ssize_t gang_hdfs_read(struct gang_fs_reader *common, uint64_t offset, void *buffer, size_t size,
                       uint64_t until, struct gang_error *error)
{
    struct reader *reader = (struct reader *)common;
    struct attempt attempt = {offset, until, buffer, size};
    leave_parents_streams(reader);
    if (offset != reader->position) {
        reader->position = reader->end = offset;
        reader->in_order = 0;
    }
    /* A stream that breaks is begun again before anyone is blamed: it may only have been idle. */
    ssize_t got = reader->position < reader->end ? receive(reader, &attempt, error) : 0;
    if (got > 0)
        return got;
    if (got < 0 && error->code == GANG_ERROR_TIMEOUT)
        gang_cluster_shun(reader->path.cluster, reader->source);
    if (!until) /* the longer it has read in order, the more it is likely to */
        attempt.until =
            GANG_MIN(offset + GANG_MAX(size, 4 * reader->in_order), common->status.size);
    return try_until_served(reader, &attempt, error);
}
