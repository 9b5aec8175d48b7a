#include "fs/hdfs/token.h"

#include "base/memory.h"
#include "base/proto.h"
#include "base/text.h"

#include <fcntl.h>
#include <sodium.h>

#define BASE64 sodium_base64_VARIANT_URLSAFE_NO_PADDING
#define MAGIC "HDTS"

enum {
    LARGEST_FILE = 16 << 20,
    /* Hadoop's own integer is a byte from this up; or a lower one, by how many bytes follow. */
    LEAST_SMALL = -112,
    WRITABLE_FORMAT = 0,
    PROTO_FORMAT = 1,
};

/* In the order of both forms. TokenProto numbers them from 1. */
enum part {
    IDENTIFIER,
    PASSWORD,
    KIND,
    SERVICE,
    PARTS
};

static bool take_length(struct gang_slice *from, size_t *length)
{
    if (!from->size)
        return false;
    int first = (int8_t)*gang_slice_take(from, 1).data;
    int following = first >= 0 ? 0 : LEAST_SMALL - first;
    if ((first < 0 && (following < 1 || following > 4)) || (size_t)following > from->size)
        return false;
    for (*length = first >= 0 ? (size_t)first : 0; following--;)
        *length = *length << 8 | (uint8_t)*gang_slice_take(from, 1).data;
    return true;
}

static bool take_parts(struct gang_slice *from, struct gang_slice *parts, int count)
{
    for (int i = 0; i < count; i++) {
        size_t length;
        if (!take_length(from, &length) || length > from->size)
            return false;
        parts[i] = gang_slice_take(from, length);
    }
    return true;
}

static void add_part(struct gang_buffer *out, struct gang_slice part)
{
    int following = part.size <= INT8_MAX ? 0 : (71 - __builtin_clzll(part.size)) / 8;
    gang_buffer_append(
        out, &(int8_t){(int8_t)(following ? LEAST_SMALL - following : (int)part.size)}, 1);
    while (following--)
        gang_buffer_append(out, &(uint8_t){(uint8_t)(part.size >> 8 * following)}, 1);
    gang_buffer_append(out, part.data, part.size);
}

static void keep_if_for_hdfs(json_t *tokens, const struct gang_slice parts[PARTS])
{
    static const char *const kinds[] = {"HDFS_DELEGATION_TOKEN", "WEBHDFS delegation",
                                        "SWEBHDFS delegation"};
    bool is_for_hdfs = false;
    for (size_t i = 0; i < GANG_COUNT(kinds); i++)
        is_for_hdfs = is_for_hdfs || gang_slice_equals(parts[KIND], gang_slice_of(kinds[i]));
    if (!is_for_hdfs || !parts[SERVICE].size)
        return;
    GANG_AUTO_BUFFER struct gang_buffer bytes = {0};
    for (int i = 0; i < PARTS; i++)
        add_part(&bytes, parts[i]);
    size_t room = sodium_base64_encoded_len(bytes.size, BASE64);
    GANG_AUTO_FREE char *text = malloc(room);
    GANG_AUTO_FREE char *service = strndup(parts[SERVICE].data, parts[SERVICE].size);
    if (text && service && !bytes.failed)
        json_object_set_new(tokens, service,
                            json_string(sodium_bin2base64(text, room, (unsigned char *)bytes.data,
                                                          bytes.size, BASE64)));
}

/* Hadoop's Credentials. */
struct credentials {
    json_t *tokens, *secrets;
};

static void keep_secret(json_t *secrets, struct gang_slice alias, struct gang_slice secret)
{
    if (alias.size && secret.size)
        json_object_setn_new(secrets, alias.data, alias.size,
                             json_stringn(secret.data, secret.size));
}

static bool read_writable(struct gang_slice file, const struct credentials *found)
{
    size_t count;
    if (!take_length(&file, &count))
        return false;
    for (struct gang_slice alias, parts[PARTS]; count--; keep_if_for_hdfs(found->tokens, parts))
        if (!take_parts(&file, &alias, 1) || !take_parts(&file, parts, PARTS))
            return false;
    struct gang_slice pair[2];
    for (bool has_more = take_length(&file, &count);
         has_more && count && take_parts(&file, pair, 2); count--)
        keep_secret(found->secrets, pair[0], pair[1]);
    return true;
}

/* A CredentialsProto, whose field 1 repeats {1: alias, 2: token}, and field 2 {1: alias, 3:
 * secret}. */
static bool read_proto(struct gang_slice file, const struct credentials *found)
{
    uint64_t length;
    if (!gang_proto_take_varint(&file, &length) || length != file.size)
        return false;
    for (struct gang_proto_field entry; gang_proto_take(&file, &entry);) {
        struct gang_slice parts[PARTS];
        for (unsigned i = 0; i < PARTS; i++)
            parts[i] = gang_proto_find(gang_proto_find(entry.bytes, 2).bytes, i + 1).bytes;
        if (entry.number == 1)
            keep_if_for_hdfs(found->tokens, parts);
        else
            keep_secret(found->secrets, gang_proto_find(entry.bytes, 1).bytes,
                        gang_proto_find(entry.bytes, 3).bytes);
    }
    return !file.size;
}

static int read_credentials(const char *path, const struct credentials *found,
                            struct gang_error *error)
{
    GANG_AUTO_BUFFER struct gang_buffer bytes = {0};
    GANG_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || gang_buffer_read(&bytes, fd, LARGEST_FILE) < 0)
        return gang_fail_errno(error, "cannot read HADOOP_TOKEN_FILE_LOCATION, %s", path);
    struct gang_slice file = {bytes.data, bytes.size};
    if (file.size > strlen(MAGIC) &&
        gang_slice_equals(gang_slice_take(&file, strlen(MAGIC)), gang_slice_of(MAGIC))) {
        char format = *gang_slice_take(&file, 1).data;
        if ((format == WRITABLE_FORMAT && read_writable(file, found)) ||
            (format == PROTO_FORMAT && read_proto(file, found)))
            return 0;
    }
    return gang_fail_as(error, GANG_ERROR_DENIED,
                        "HADOOP_TOKEN_FILE_LOCATION, %s, is not a whole file of Hadoop's tokens",
                        path);
}

json_t *gang_tokens_read(const char *path, struct gang_error *error)
{
    json_auto_t *tokens = json_object();
    if (read_credentials(path, &(struct credentials){.tokens = tokens}, error) < 0)
        return NULL;
    return json_incref(tokens);
}

json_t *gang_tokens_read_secrets(const char *path, struct gang_error *error)
{
    json_auto_t *secrets = json_object();
    if (read_credentials(path, &(struct credentials){.secrets = secrets}, error) < 0)
        return NULL;
    return json_incref(secrets);
}

bool gang_token_to_proto(const char *text, struct gang_buffer *out)
{
    size_t length = strcspn(text, "=");
    GANG_AUTO_FREE char *bytes = malloc(length + 1);
    struct gang_slice token = {bytes}, parts[PARTS];
    if (!bytes ||
        sodium_base642bin((unsigned char *)bytes, length, text, length, NULL, &token.size, NULL,
                          BASE64) < 0 ||
        !take_parts(&token, parts, PARTS))
        return false;
    for (unsigned i = 0; i < PARTS; i++)
        gang_proto_add_bytes(out, i + 1, parts[i]);
    return true;
}
