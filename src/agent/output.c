#include "agent/output.h"

#include "base/clock.h"
#include "base/loop.h"
#include "base/memory.h"
#include "wire/messages.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>

enum {
    READ_SIZE = 32 << 10,
    ECHO_MS = 100,
    UNFINISHED_LINE_MS = 500
};

static const char traceback[] = "Traceback (most recent call last):";

struct stream {
    struct gang_output *output;
    enum gang_stream kind;
    struct gang_watch *watch; /* NULL once it has ended */
    struct gang_buffer raw;
    long left; /* bytes still to read, once that is known; else -1 */
};

struct gang_output {
    struct gang_reliable_channel *connection;
    struct stream streams[GANG_STREAMS];
    struct gang_buffer log;
    struct gang_timer *flusher;
    bool flush_due;
    bool echoes;
    uint64_t bytes;
    void (*ended)(void *owner);
    void *owner;
};

static void send_lines(struct stream *stream, bool flush)
{
    struct gang_output *output = stream->output;
    gang_log_encode(&stream->raw, stream->kind, flush, gang_wall_time(), &output->log);
    if (output->log.size)
        gang_reliable_channel_send(output->connection, GANG_MESSAGE(output), output->log.data,
                                   output->log.size);
    gang_buffer_clear(&output->log);
}

static void flush_unfinished(void *owner)
{
    struct gang_output *output = owner;
    output->flush_due = false;
    for (int kind = 0; kind < GANG_STREAMS; kind++)
        send_lines(&output->streams[kind], true);
}

static void end_stream(struct stream *stream)
{
    send_lines(stream, true);
    gang_watch_destroy(stream->watch);
    stream->watch = NULL;
}

void gang_output_resume(struct gang_output *output)
{
    int events = gang_reliable_channel_is_full(output->connection) ? 0 : UV_READABLE;
    for (int kind = 0; kind < GANG_STREAMS; kind++)
        if (output->streams[kind].watch)
            gang_watch_set(output->streams[kind].watch, events);
}

/* The copy is a convenience, so it is dropped rather than let a stuck reader stop the agent. */
static void echo(const struct stream *stream, const char *bytes, size_t size)
{
    int fd = stream->kind == GANG_STDOUT ? STDOUT_FILENO : STDERR_FILENO;
    while (size > 0 && poll(&(struct pollfd){fd, POLLOUT}, 1, ECHO_MS) > 0) {
        ssize_t wrote = write(fd, bytes, GANG_MIN(size, (size_t)PIPE_BUF));
        if (wrote <= 0)
            return;
        bytes += wrote;
        size -= (size_t)wrote;
    }
}

static void on_readable(void *owner, int events)
{
    struct stream *stream = owner;
    struct gang_output *output = stream->output;
    long got = gang_buffer_read(&stream->raw, gang_watch_fd(stream->watch), READ_SIZE);
    if (got < 0 && errno == EAGAIN)
        return;
    output->bytes += (uint64_t)GANG_MAX(got, 0);
    if (output->echoes && got > 0)
        echo(stream, stream->raw.data + stream->raw.size - got, (size_t)got);
    /* It helps to tell which of several failing tasks was the first. */
    if (stream->kind == GANG_STDERR && got > 0 &&
        memmem(stream->raw.data + stream->raw.size - got, (size_t)got, traceback,
               strlen(traceback)))
        gang_reliable_channel_send(output->connection, GANG_MESSAGE(raised), NULL, 0);
    if (got <= 0 || (stream->left >= 0 && (stream->left -= got) <= 0))
        end_stream(stream);
    else
        send_lines(stream, false);

    if (stream->raw.size && !output->flush_due) {
        output->flush_due = true;
        gang_timer_start(output->flusher, UNFINISHED_LINE_MS);
    }
    gang_output_resume(output);
    if (gang_output_has_ended(output))
        output->ended(output->owner);
}

void gang_output_finish(struct gang_output *output)
{
    for (struct stream *stream = output->streams; stream < output->streams + GANG_STREAMS;
         stream++) {
        int waiting = 0;
        if (!stream->watch || stream->left >= 0)
            continue;
        ioctl(gang_watch_fd(stream->watch), FIONREAD, &waiting);
        stream->left = waiting;
        if (waiting == 0)
            end_stream(stream);
    }
}

struct gang_output *gang_output_create(struct gang_reliable_channel *connection, bool echoes,
                                       int write_ends[GANG_STREAMS], void (*ended)(void *owner),
                                       void *owner, struct gang_error *error)
{
    struct gang_output *output = gang_allocate(1, sizeof *output);
    *output = (struct gang_output){.connection = connection,
                                   .flusher = gang_timer_create(flush_unfinished, output),
                                   .echoes = echoes,
                                   .ended = ended,
                                   .owner = owner};
    for (int kind = 0; kind < GANG_STREAMS; kind++) {
        int ends[2];
        if (pipe2(ends, O_CLOEXEC) < 0) {
            gang_fail_errno(error, "cannot make a pipe for the output");
            gang_output_destroy(output);
            return NULL;
        }
        struct stream *stream = &output->streams[kind];
        *stream = (struct stream){.output = output, .kind = (enum gang_stream)kind, .left = -1};
        stream->watch = gang_watch_create(ends[0], on_readable, stream);
        write_ends[kind] = ends[1];
    }
    gang_output_resume(output);
    return output;
}

void gang_output_destroy(struct gang_output *output)
{
    if (!output)
        return;
    for (int kind = 0; kind < GANG_STREAMS; kind++) {
        gang_watch_destroy(output->streams[kind].watch);
        gang_buffer_free(&output->streams[kind].raw);
    }
    gang_buffer_free(&output->log);
    gang_timer_destroy(output->flusher);
    free(output);
}

bool gang_output_has_ended(const struct gang_output *output)
{
    return !output->streams[GANG_STDOUT].watch && !output->streams[GANG_STDERR].watch;
}

uint64_t gang_output_bytes(const struct gang_output *output)
{
    return output->bytes;
}
