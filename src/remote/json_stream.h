/* Blocking JSON lines to and from another process, such as YARN's Java client, or a program in a
 * pod behind `kubectl exec`. Each message has a "type". One with a "size" is followed by so many
 * bytes. An empty object is a sign of life. */
#pragma once

#include "base/buffer.h"

#include <jansson.h>

struct gang_json_stream {
    int fd; /* -1 when closed */
    struct gang_buffer in;
    int timeout_ms;   /* for any sign of life; 0 for ten minutes */
    const char *peer; /* for messages; NULL for "the cluster's client" */
};

void gang_json_stream_close(struct gang_json_stream *stream);

#define GANG_AUTO_JSON_STREAM __attribute__((cleanup(gang_json_stream_close)))

/* Each takes over the message. With `bytes`, the message gets their "size". */
int gang_json_stream_write(int fd, json_t *message, const void *bytes, size_t size);
void gang_json_stream_send(const struct gang_json_stream *stream, json_t *message);

/* Adds what has arrived to stream->in. Returns 1, and adds nothing, if `other` is readable. */
int gang_json_stream_fill(struct gang_json_stream *stream, int other, struct gang_error *error);

/* The next message, or NULL. Its bytes are then at the start of stream->in, for the caller to
 * consume. A "note" is shown and skipped, and the reason of a "refused" becomes the error. If
 * `other` turns readable first, the message is one of the type "other". */
json_t *gang_json_stream_receive(struct gang_json_stream *stream, int other,
                                 struct gang_error *error);

/* Sends, and receives the answer. */
json_t *gang_json_stream_ask(struct gang_json_stream *stream, json_t *message,
                             struct gang_error *error);
