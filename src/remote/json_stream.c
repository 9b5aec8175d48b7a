#include "remote/json_stream.h"

#include "base/file.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/units.h"

#include <poll.h>

enum {
    READ_SIZE = 256 << 10,
    /* The other process sends a sign of life every few seconds, so this is for one that has hung.
     */
    SILENCE_MS = 10 * 60 * 1000,
};

int gang_json_stream_fill(struct gang_json_stream *stream, int other, struct gang_error *error)
{
    int timeout_ms = stream->timeout_ms ? stream->timeout_ms : SILENCE_MS;
    const char *peer = stream->peer ?: "the cluster's client";
    struct pollfd fds[] = {{stream->fd, POLLIN}, {other, POLLIN}};
    int ready = poll(fds, GANG_COUNT(fds), timeout_ms);
    if (ready == 0)
        return gang_fail(error, "waited %s for %s", gang_duration_label(timeout_ms).text, peer);
    if (ready < 0 || fds[1].revents)
        return ready > 0;
    if (gang_buffer_read(&stream->in, stream->fd, READ_SIZE) > 0)
        return 0;
    return gang_fail(error, "%s has ended", peer);
}

void gang_json_stream_close(struct gang_json_stream *stream)
{
    gang_close_at(&stream->fd);
    gang_buffer_free(&stream->in);
}

int gang_json_stream_write(int fd, json_t *message, const void *bytes, size_t size)
{
    GANG_AUTO_BUFFER struct gang_buffer line = {0};
    if (bytes)
        json_object_set_new(message, "size", json_integer((json_int_t)size));
    gang_json_append(&line, message);
    gang_buffer_append(&line, "\n", 1);
    json_decref(message);
    if (gang_file_write_all(fd, line.data, line.size) < 0)
        return -1;
    return gang_file_write_all(fd, bytes, size);
}

void gang_json_stream_send(const struct gang_json_stream *stream, json_t *message)
{
    gang_json_stream_write(stream->fd, message, NULL, 0); /* if it has gone, receiving tells */
}

static json_t *receive_any(struct gang_json_stream *stream, int other, struct gang_error *error)
{
    const char *line;
    while (!(line = gang_buffer_take_line(&stream->in, NULL))) {
        int result = gang_json_stream_fill(stream, other, error);
        if (result != 0)
            return result < 0 ? NULL : json_pack("{ss}", "type", "other");
    }
    json_auto_t *message = json_loads(line, 0, NULL);
    while (stream->in.size < (size_t)gang_json_integer(message, "size"))
        if (gang_json_stream_fill(stream, -1, error) < 0)
            return NULL;
    return message ? json_incref(message)
                   : json_object(); /* the JVM may have warned of something */
}

json_t *gang_json_stream_receive(struct gang_json_stream *stream, int other,
                                 struct gang_error *error)
{
    for (;;) {
        json_auto_t *message = receive_any(stream, other, error);
        if (gang_json_is(message, "refused"))
            gang_fail(error, "%s", gang_json_text(message, "reason"));
        if (!message || gang_json_is(message, "refused"))
            return NULL;
        if (gang_json_is(message, "note"))
            gang_say("%s", gang_json_text(message, "text"));
        else if (json_object_size(message))
            return json_incref(message);
    }
}

json_t *gang_json_stream_ask(struct gang_json_stream *stream, json_t *message,
                             struct gang_error *error)
{
    gang_json_stream_send(stream, message);
    return gang_json_stream_receive(stream, -1, error);
}
