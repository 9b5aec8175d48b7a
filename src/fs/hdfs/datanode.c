#include "fs/hdfs/datanode.h"

#include "base/crc32c.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/proto.h"
#include "base/socket.h"
#include "base/text.h"
#include "fs/hdfs/token.h"

#include <poll.h>
#include <sys/socket.h>
#include <zlib.h>

enum {
    VERSION = 28,
    READ_BLOCK = 81,
    CONNECT_MS = 5000,
    LONGEST_HEAD = 4096,
    LARGEST_PACKET = 16 << 20,
    SUM_SIZE = 4,
};

/* The enums and the fields' numbers of Hadoop's datatransfer.proto and hdfs.proto. */
/* clang-format off */
enum { STATUS_SUCCESS = 0, STATUS_BAD_TOKEN = 5, STATUS_CHECKSUM_OK = 6 };
enum { CHECKSUM_NONE, CHECKSUM_CRC32, CHECKSUM_CRC32C };
enum { BLOCK_POOL = 1, BLOCK_ID, BLOCK_GENERATION, BLOCK_SIZE };
enum { BASE_BLOCK = 1, BASE_TOKEN };
enum { CLIENT_BASE = 1, CLIENT_NAME };
enum { READ_HEADER = 1, READ_OFFSET, READ_LENGTH };
enum { REPLY_STATUS = 1, REPLY_CHECKSUMS = 4, REPLY_MESSAGE };
enum { CHECKSUMS_KIND = 1, CHECKSUMS_FIRST_OFFSET };
enum { KIND_TYPE = 1, KIND_BYTES };
enum { PACKET_OFFSET = 1, PACKET_IS_LAST = 3, PACKET_SIZE };
/* clang-format on */

static int fail_garbled(struct gang_error *error)
{
    return gang_fail_as(error, GANG_ERROR_STORAGE,
                        "it does not answer in the plain data transfer protocol");
}

static int await(const struct gang_datanode *datanode, short event, int64_t ms,
                 struct gang_error *error)
{
    struct pollfd watch = {datanode->fd, event};
    if (TEMP_FAILURE_RETRY(poll(&watch, 1, (int)GANG_MIN(ms, INT32_MAX))) > 0)
        return 0;
    return gang_fail_as(error, GANG_ERROR_TIMEOUT, "it has not answered for %s",
                        gang_duration_label(ms).text);
}

static int receive_all(const struct gang_datanode *datanode, void *buffer, size_t size,
                       struct gang_error *error)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = recv(datanode->fd, (char *)buffer + done, size - done, 0);
        if (got > 0)
            done += (size_t)got;
        else if (got == 0 || (errno != EAGAIN && errno != EINTR))
            return gang_fail_as(error, GANG_ERROR_STORAGE, "%s",
                                got == 0 ? "it closed the connection" : strerror(errno));
        else if (await(datanode, POLLIN, datanode->timeout_ms, error) < 0)
            return -1;
    }
    return 0;
}

/* Sends `lead`, and then `message` behind its length. Both fit in an empty socket's buffer. */
static int send_message(const struct gang_datanode *datanode, struct gang_slice lead,
                        const struct gang_buffer *message, struct gang_error *error)
{
    GANG_AUTO_BUFFER struct gang_buffer all = {0};
    gang_buffer_append(&all, lead.data, lead.size);
    gang_proto_add_varint(&all, message->size);
    gang_buffer_append(&all, message->data, message->size);
    if (all.failed || message->failed)
        return gang_fail_memory(error);
    if (send(datanode->fd, all.data, all.size, MSG_NOSIGNAL) == (ssize_t)all.size)
        return 0;
    return gang_fail_as(error, GANG_ERROR_STORAGE, "%s", strerror(errno));
}

static int send_request(const struct gang_datanode *datanode, const json_t *located,
                        struct gang_error *error)
{
    const json_t *facts = json_object_get(located, "block");
    const char *token_text = gang_json_text(json_object_get(located, "blockToken"), "urlString");
    struct gang_buffer block = {0}, token = {0}, base = {0}, client = {0};
    gang_proto_add_bytes(&block, BLOCK_POOL, gang_slice_of(gang_json_text(facts, "blockPoolId")));
    gang_proto_add_number(&block, BLOCK_ID, (uint64_t)gang_json_integer(facts, "blockId"));
    gang_proto_add_number(&block, BLOCK_GENERATION,
                          (uint64_t)gang_json_integer(facts, "generationStamp"));
    gang_proto_add_number(&block, BLOCK_SIZE, (uint64_t)gang_json_integer(facts, "numBytes"));
    gang_proto_add_message(&base, BASE_BLOCK, &block);
    if (gang_token_to_proto(token_text, &token))
        gang_proto_add_message(&base, BASE_TOKEN, &token);
    gang_proto_add_message(&client, CLIENT_BASE, &base);
    gang_proto_add_bytes(&client, CLIENT_NAME, gang_slice_of("gangline"));

    GANG_AUTO_BUFFER struct gang_buffer request = {0};
    gang_proto_add_message(&request, READ_HEADER, &client);
    gang_proto_add_number(&request, READ_OFFSET, datanode->position);
    gang_proto_add_number(&request, READ_LENGTH, datanode->end - datanode->position);
    const char lead[] = {0, VERSION, READ_BLOCK};
    return send_message(datanode, (struct gang_slice){lead, sizeof lead}, &request, error);
}

static int receive_reply(struct gang_datanode *datanode, struct gang_error *error)
{
    char bytes[LONGEST_HEAD];
    uint64_t size;
    size_t used = 0;
    do {
        if (used == 2)
            return fail_garbled(error);
        if (receive_all(datanode, bytes + used++, 1, error) < 0)
            return -1;
    } while (!gang_proto_take_varint(&(struct gang_slice){bytes, used}, &size));
    if (size > sizeof bytes)
        return fail_garbled(error);
    if (receive_all(datanode, bytes, size, error) < 0)
        return -1;

    struct gang_slice reply = {bytes, size};
    uint64_t status = gang_proto_find(reply, REPLY_STATUS).value;
    struct gang_slice why = gang_proto_find(reply, REPLY_MESSAGE).bytes;
    if (status != STATUS_SUCCESS)
        return gang_fail_as(error, GANG_ERROR_STORAGE, "it refused %s. %.*s",
                            status == STATUS_BAD_TOKEN ? "the block's token" : "the block",
                            (int)why.size, why.size ? why.data : "");
    struct gang_slice checksums = gang_proto_find(reply, REPLY_CHECKSUMS).bytes;
    struct gang_slice kind = gang_proto_find(checksums, CHECKSUMS_KIND).bytes;
    uint64_t type = gang_proto_find(kind, KIND_TYPE).value;
    datanode->checksum_type = (int)type;
    datanode->checked_size = gang_proto_find(kind, KIND_BYTES).value;
    datanode->arrived = gang_proto_find(checksums, CHECKSUMS_FIRST_OFFSET).value;
    bool sound = type <= CHECKSUM_CRC32C && datanode->checked_size > 0 &&
                 datanode->checked_size <= LARGEST_PACKET &&
                 datanode->arrived <= datanode->position;
    return sound ? 0 : fail_garbled(error);
}

static int dial(struct gang_datanode *datanode, const char *endpoint, struct gang_error *error)
{
    snprintf(datanode->endpoint.text, sizeof datanode->endpoint.text, "%s", endpoint);
    datanode->fd = gang_socket_dial(endpoint, error);
    if (datanode->fd < 0 ||
        await(datanode, POLLOUT, GANG_MIN(CONNECT_MS, datanode->timeout_ms), error) < 0)
        return -1;
    int cause = gang_socket_error(datanode->fd);
    return cause ? gang_fail_as(error, GANG_ERROR_STORAGE, "%s", strerror(cause)) : 0;
}

int gang_datanode_request(struct gang_datanode *datanode, const char *endpoint, const json_t *block,
                          uint64_t begin, uint64_t end, struct gang_error *error)
{
    if (datanode->arrived < datanode->end || !gang_text_is(datanode->endpoint.text, endpoint))
        gang_close_at(&datanode->fd);
    gang_buffer_clear(&datanode->unread);
    datanode->position = begin;
    datanode->end = end;
    for (;;) {
        bool is_fresh = datanode->fd < 0;
        if ((!is_fresh || dial(datanode, endpoint, error) == 0) &&
            send_request(datanode, block, error) == 0 && receive_reply(datanode, error) == 0)
            return 0;
        gang_close_at(&datanode->fd);
        /* A DataNode hangs up on an idle connection after four seconds. */
        if (is_fresh || error->code == GANG_ERROR_TIMEOUT)
            return -1;
    }
}

/* Reads a packet up to its data, and returns the size of that. */
static ssize_t receive_head(struct gang_datanode *datanode, struct gang_error *error)
{
    uint8_t lengths[6]; /* of these four bytes, the sums and the data; and of the head */
    char bytes[LONGEST_HEAD];
    if (receive_all(datanode, lengths, sizeof lengths, error) < 0)
        return -1;
    struct gang_slice head = {bytes, (size_t)lengths[4] << 8 | lengths[5]};
    if (head.size > sizeof bytes)
        return fail_garbled(error);
    if (receive_all(datanode, bytes, head.size, error) < 0)
        return -1;

    uint64_t size = gang_proto_find(head, PACKET_SIZE).value;
    size_t count = (size + datanode->checked_size - 1) / datanode->checked_size;
    size_t sums_size = datanode->checksum_type == CHECKSUM_NONE ? 0 : count * SUM_SIZE;
    if (size > LARGEST_PACKET || gang_load_be32(lengths) != 4 + sums_size + size ||
        (size && gang_proto_find(head, PACKET_OFFSET).value != datanode->arrived) ||
        !size != !!gang_proto_find(head, PACKET_IS_LAST).value)
        return fail_garbled(error);
    char *sums = gang_buffer_reserve(&datanode->sums, sums_size);
    if (!sums)
        return gang_fail_memory(error);
    return receive_all(datanode, sums, sums_size, error) < 0 ? -1 : (ssize_t)size;
}

static int verify(const struct gang_datanode *datanode, const char *data, size_t size,
                  struct gang_error *error)
{
    const char *sum = datanode->sums.data;
    for (size_t at = 0; at < size && datanode->checksum_type != CHECKSUM_NONE; sum += SUM_SIZE) {
        size_t length = GANG_MIN(datanode->checked_size, size - at);
        uint32_t found = datanode->checksum_type == CHECKSUM_CRC32C
                             ? gang_crc32c(data + at, length)
                             : (uint32_t)crc32(0, (const Bytef *)data + at, (uInt)length);
        if (found != gang_load_be32(sum))
            return gang_fail_as(error, GANG_ERROR_DATA,
                                "its copy has a wrong checksum at byte %llu of the block",
                                (unsigned long long)datanode->arrived + at);
        at += length;
    }
    return 0;
}

/* An empty packet ends the request. Once we have answered it, the connection can take another. */
static void conclude(struct gang_datanode *datanode)
{
    struct gang_error ignored;
    GANG_AUTO_BUFFER struct gang_buffer status = {0};
    gang_proto_add_number(&status, REPLY_STATUS, STATUS_CHECKSUM_OK);
    if (receive_head(datanode, &ignored) != 0 ||
        send_message(datanode, (struct gang_slice){0}, &status, &ignored) < 0)
        gang_close_at(&datanode->fd);
}

/* Packets start and end where checksums do. One that is wanted whole goes straight to `buffer`, and
 * its size is returned; of any other, what is wanted goes to `unread`. */
static ssize_t receive_packet(struct gang_datanode *datanode, char *buffer, size_t room,
                              struct gang_error *error)
{
    ssize_t got = receive_head(datanode, error);
    if (got <= 0)
        return got < 0 ? -1 : gang_fail_as(error, GANG_ERROR_STORAGE, "its copy is too short");
    size_t size = (size_t)got;
    size_t early = GANG_MIN(datanode->position - datanode->arrived, size);
    bool is_wanted_whole = !early && size <= room;
    char *data = is_wanted_whole ? buffer : gang_buffer_reserve(&datanode->unread, size);
    if (!data)
        return gang_fail_memory(error);
    if (receive_all(datanode, data, size, error) < 0 || verify(datanode, data, size, error) < 0)
        return -1;
    if (!is_wanted_whole) {
        datanode->unread.size = size;
        gang_buffer_consume(&datanode->unread, early);
    }
    datanode->arrived += size;
    if (datanode->arrived >= datanode->end)
        conclude(datanode);
    return is_wanted_whole ? got : 0;
}

ssize_t gang_datanode_receive(struct gang_datanode *datanode, void *buffer, size_t size,
                              struct gang_error *error)
{
    size = GANG_MIN(size, datanode->end - datanode->position);
    ssize_t got = 0;
    while (!got && !datanode->unread.size)
        got = receive_packet(datanode, buffer, size, error);
    if (got < 0) {
        gang_close_at(&datanode->fd);
        return -1;
    }
    if (!got) {
        got = (ssize_t)GANG_MIN(size, datanode->unread.size);
        memcpy(buffer, datanode->unread.data, (size_t)got);
        gang_buffer_consume(&datanode->unread, (size_t)got);
    }
    datanode->position += (uint64_t)got;
    return got;
}

void gang_datanode_close(struct gang_datanode *datanode)
{
    gang_close_at(&datanode->fd);
    gang_buffer_free(&datanode->sums);
    gang_buffer_free(&datanode->unread);
}
