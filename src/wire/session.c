#include "wire/session.h"

#include "base/json.h"

#include <endian.h>
#include <sodium.h>
#include <string.h>

enum {
    LENGTH_SIZE = sizeof(uint32_t),
    TAG_SIZE = crypto_aead_chacha20poly1305_IETF_ABYTES,
    /* A replayed greeting passes its MAC, so until a frame has proved the peer it gets little. */
    MAX_FIRST_FRAME = 64 << 10,
};

static const char magic[] = {'G', 'A', 'N', 'G', 'L', 'N', 0, 1}; /* the last byte is the version */

struct greeting {
    char magic[sizeof magic];
    struct gang_key public;
    struct gang_key mac;
};

struct nonce {
    unsigned char bytes[crypto_aead_chacha20poly1305_IETF_NPUBBYTES];
};

struct gang_key gang_key_random(void)
{
    struct gang_key key;
    randombytes_buf(&key, sizeof key);
    return key;
}

struct gang_key gang_key_derive(const struct gang_key *key, const void *purpose, size_t size)
{
    struct gang_key derived;
    crypto_generichash(derived.bytes, sizeof derived, purpose, size, key->bytes, sizeof *key);
    return derived;
}

struct gang_key_text gang_key_format(const struct gang_key *key)
{
    struct gang_key_text text;
    sodium_bin2hex(text.hex, sizeof text, key->bytes, sizeof *key);
    return text;
}

bool gang_key_parse(struct gang_key *key, const char *hex)
{
    size_t size = 0;
    const char *end;
    return sodium_hex2bin(key->bytes, sizeof *key, hex, strlen(hex), NULL, &size, &end) == 0 &&
           size == sizeof *key;
}

/* The listener's MAC also covers the dialer's key, so it answers this greeting and no other. */
static struct gang_key greeting_mac(const struct gang_session *session,
                                    const struct gang_key *dialer, const struct gang_key *listener)
{
    struct gang_key keys[2] = {*dialer};
    if (listener)
        keys[1] = *listener;
    return gang_key_derive(&session->secret, keys, listener ? sizeof keys : sizeof *keys);
}

static void greet(struct gang_session *session, const struct gang_key *dialer,
                  struct gang_buffer *out)
{
    crypto_kx_keypair(session->own_public.bytes, session->own_private.bytes);
    struct greeting greeting = {.public = session->own_public};
    memcpy(greeting.magic, magic, sizeof magic);
    greeting.mac = dialer ? greeting_mac(session, dialer, &greeting.public)
                          : greeting_mac(session, &greeting.public, NULL);
    gang_buffer_append(out, &greeting, sizeof greeting);
}

void gang_session_open(struct gang_session *session, enum gang_side side,
                       const struct gang_key *secret, struct gang_buffer *out)
{
    *session = (struct gang_session){.side = side, .ready = side == GANG_UNSEALED};
    if (side != GANG_UNSEALED)
        session->secret = *secret;
    if (side == GANG_DIALER)
        greet(session, NULL, out);
}

/* Mixes the job's secret into a key that the exchange gave. */
static struct gang_key bind_to_secret(const struct gang_session *session, struct gang_key key)
{
    return gang_key_derive(&key, &session->secret, sizeof session->secret);
}

static int read_greeting(struct gang_session *session, struct gang_buffer *in,
                         struct gang_buffer *out, struct gang_error *error)
{
    struct greeting greeting;
    if (in->size >= sizeof magic && memcmp(in->data, magic, sizeof magic) != 0)
        return gang_fail(error, "the peer does not speak this version of Gangline's protocol");
    if (in->size < sizeof greeting)
        return 0;
    memcpy(&greeting, in->data, sizeof greeting);
    gang_buffer_consume(in, sizeof greeting);

    bool dialer = session->side == GANG_DIALER;
    struct gang_key mac = dialer ? greeting_mac(session, &session->own_public, &greeting.public)
                                 : greeting_mac(session, &greeting.public, NULL);
    if (sodium_memcmp(&mac, &greeting.mac, sizeof mac) != 0)
        return gang_fail(error, "the peer does not know the job's secret");
    if (!dialer)
        greet(session, &greeting.public, out);

    struct gang_key receiving;
    struct gang_key sending;
    int result = (dialer ? crypto_kx_client_session_keys : crypto_kx_server_session_keys)(
        receiving.bytes, sending.bytes, session->own_public.bytes, session->own_private.bytes,
        greeting.public.bytes);
    sodium_memzero(&session->own_private, sizeof session->own_private);
    if (result != 0)
        return gang_fail(error, "the peer sent an unusable key");
    session->receiving = bind_to_secret(session, receiving);
    session->sending = bind_to_secret(session, sending);
    session->ready = true;
    return 0;
}

static struct nonce next_nonce(uint64_t *counter)
{
    struct nonce nonce = {0};
    uint64_t little = htole64((*counter)++);
    memcpy(nonce.bytes, &little, sizeof little);
    return nonce;
}

static void put_length(unsigned char *place, size_t length)
{
    uint32_t little = htole32((uint32_t)length);
    memcpy(place, &little, sizeof little);
}

static size_t get_length(const unsigned char *place)
{
    uint32_t little;
    memcpy(&little, place, sizeof little);
    return le32toh(little);
}

void gang_session_write(struct gang_session *session, const struct gang_frame *frame,
                        struct gang_buffer *out)
{
    static const char blank[TAG_SIZE];
    size_t tag_size = session->side == GANG_UNSEALED ? 0 : TAG_SIZE;
    size_t start = out->size;
    gang_buffer_append(out, blank, LENGTH_SIZE + LENGTH_SIZE);
    gang_json_append(out, frame->head);
    size_t head_size = out->size - start - LENGTH_SIZE - LENGTH_SIZE;
    gang_buffer_append(out, frame->data, frame->size);
    gang_buffer_append(out, blank, tag_size);
    if (out->failed)
        return;

    unsigned char *bytes = (unsigned char *)out->data + start;
    unsigned char *body = bytes + LENGTH_SIZE;
    size_t body_size = LENGTH_SIZE + head_size + frame->size;
    put_length(bytes, body_size + tag_size);
    put_length(body, head_size);
    if (tag_size)
        crypto_aead_chacha20poly1305_ietf_encrypt(body, NULL, body, body_size, bytes, LENGTH_SIZE,
                                                  NULL, next_nonce(&session->sent).bytes,
                                                  session->sending.bytes);
}

int gang_session_read(struct gang_session *session, struct gang_buffer *in, struct gang_buffer *out,
                      struct gang_frame *frame, struct gang_error *error)
{
    if (!session->ready && read_greeting(session, in, out, error) < 0)
        return -1;
    if (!session->ready || in->size < LENGTH_SIZE)
        return 0;

    unsigned char *bytes = (unsigned char *)in->data;
    unsigned char *body = bytes + LENGTH_SIZE;
    size_t size = get_length(bytes);
    size_t tag_size = session->side == GANG_UNSEALED ? 0 : TAG_SIZE;
    bool unproved = session->side == GANG_LISTENER && session->received == 0;
    if (size < LENGTH_SIZE + tag_size || size > (unproved ? MAX_FIRST_FRAME : GANG_MAX_FRAME))
        return gang_fail(error, "a frame of %zu bytes is out of bounds", size);
    if (in->size < LENGTH_SIZE + size)
        return 0;
    if (tag_size && crypto_aead_chacha20poly1305_ietf_decrypt(
                        body, NULL, NULL, body, size, bytes, LENGTH_SIZE,
                        next_nonce(&session->received).bytes, session->receiving.bytes) != 0)
        return gang_fail(error, "a frame was altered on its way");
    gang_buffer_consume(in, LENGTH_SIZE + size);

    size_t head_size = get_length(body);
    size_t rest = size - tag_size - LENGTH_SIZE;
    const char *head = (const char *)body + LENGTH_SIZE;
    frame->head = head_size <= rest ? json_loadb(head, head_size, 0, NULL) : NULL;
    if (!frame->head)
        return gang_fail(error, "a frame's head is not JSON");
    frame->data = head + head_size;
    frame->size = rest - head_size;
    return 1;
}
