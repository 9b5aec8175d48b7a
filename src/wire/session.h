/* The wire's bytes: a handshake, and then frames. It does no I/O.
 *
 * Each side opens with its version, a fresh X25519 key and a MAC under the job's secret. The keys
 * of the two directions come from the secret and both fresh keys, so a recording can be neither
 * replayed nor, should the secret leak later, read. A frame is
 *
 *     u32 length | ChaCha20-Poly1305( u32 head length | head, in JSON | data )
 *
 * with a counter for its nonce, so none can be dropped, repeated or moved. */
#pragma once

#include "base/buffer.h"

#include <jansson.h>
#include <stdint.h>

enum {
    GANG_KEY_SIZE = 32,
    GANG_MAX_FRAME = 16 << 20,
    GANG_CHUNK = 128 << 10, /* how much bulk data to put in one message */
};

struct gang_key {
    unsigned char bytes[GANG_KEY_SIZE];
};

struct gang_key_text {
    char hex[2 * GANG_KEY_SIZE + 1];
};

struct gang_key gang_key_random(void);
struct gang_key gang_key_derive(const struct gang_key *key, const void *purpose, size_t size);

/* The key of an agent's own port, which thus cannot be taken for the coordinator's. */
static inline struct gang_key gang_key_for_probes(const struct gang_key *secret)
{
    return gang_key_derive(secret, "probe", sizeof "probe");
}

struct gang_key_text gang_key_format(const struct gang_key *key);
bool gang_key_parse(struct gang_key *key, const char *hex);

/* One message on its way: its fields, and any bulk data. */
struct gang_frame {
    json_t *head; /* an object with a "type" */
    const void *data;
    size_t size;
};

enum gang_side {
    GANG_UNSEALED, /* frames alone, for a local socket whose peer the kernel vouches for */
    GANG_DIALER,
    GANG_LISTENER,
};

struct gang_session {
    enum gang_side side;
    bool ready; /* messages may be written */
    struct gang_key secret, own_private, own_public, sending, receiving;
    uint64_t sent, received;
};

/* These append to `out` whatever must go to the peer. */
void gang_session_open(struct gang_session *session, enum gang_side side,
                       const struct gang_key *secret, struct gang_buffer *out);
void gang_session_write(struct gang_session *session, const struct gang_frame *frame,
                        struct gang_buffer *out);

/* Consumes from `in`. Returns 1 with a message, whose head the caller then owns and whose data is
 * borrowed until `in` next grows; 0 if it needs more bytes; or -1 if the peer must be dropped. */
int gang_session_read(struct gang_session *session, struct gang_buffer *in, struct gang_buffer *out,
                      struct gang_frame *frame, struct gang_error *error);
