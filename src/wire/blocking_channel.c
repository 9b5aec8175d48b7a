#include "wire/blocking_channel.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/socket.h"

#include <poll.h>
#include <sys/socket.h>

/* Returns false at the deadline. */
static bool await(int fd, short events, int64_t deadline)
{
    for (;;) {
        int64_t left = GANG_MAX(deadline - gang_now_ms(), 0);
        if (poll(&(struct pollfd){.fd = fd, .events = events}, 1, (int)left) > 0)
            return true;
        if (left == 0)
            return false;
    }
}

static int flush(struct gang_blocking_channel *channel, int64_t deadline, struct gang_error *error)
{
    if (channel->out.failed)
        return gang_fail(error, "out of memory");
    while (channel->out.size) {
        ssize_t sent = send(channel->fd, channel->out.data, channel->out.size, MSG_NOSIGNAL);
        if (sent >= 0)
            gang_buffer_consume(&channel->out, (size_t)sent);
        else if (errno != EAGAIN && errno != EINTR)
            return gang_fail_errno(error, "cannot send");
        else if (!await(channel->fd, POLLOUT, deadline))
            return gang_fail_as(error, GANG_ERROR_TIMEOUT, "it has stopped reading");
    }
    return 0;
}

/* Reads once. Returns 0 at the deadline. */
static int fill(struct gang_blocking_channel *channel, int64_t deadline, struct gang_error *error)
{
    if (!await(channel->fd, POLLIN, deadline))
        return 0;
    long got = gang_buffer_read(&channel->in, channel->fd, GANG_CHUNK);
    if (got < 0 && errno != EAGAIN)
        return gang_fail_errno(error, "cannot receive");
    return got == 0 ? gang_fail(error, "it closed the connection") : 1;
}

static int shake_hands(struct gang_blocking_channel *channel, int64_t deadline,
                       struct gang_error *error)
{
    if (flush(channel, deadline, error) < 0)
        return -1;
    while (!channel->session.ready) {
        int result = fill(channel, deadline, error);
        if (result == 0)
            return gang_fail_as(error, GANG_ERROR_TIMEOUT, "it does not answer");
        /* A listener speaks only when spoken to, so no message can come yet. */
        if (result < 0 || gang_session_read(&channel->session, &channel->in, &channel->out,
                                            &(struct gang_frame){0}, error) < 0)
            return -1;
    }
    return 0;
}

int gang_blocking_channel_open(struct gang_blocking_channel *channel, const char *endpoint,
                               const struct gang_key *secret, int timeout_ms,
                               struct gang_error *error)
{
    *channel = (struct gang_blocking_channel){.fd = gang_socket_dial(endpoint, error)};
    if (channel->fd < 0)
        return -1;
    gang_session_open(&channel->session, secret ? GANG_DIALER : GANG_UNSEALED, secret,
                      &channel->out);
    if (shake_hands(channel, gang_now_ms() + timeout_ms, error) == 0)
        return 0;
    gang_blocking_channel_close(channel);
    return -1;
}

int gang_blocking_channel_send(struct gang_blocking_channel *channel, json_t *head,
                               const void *data, size_t size, int timeout_ms,
                               struct gang_error *error)
{
    if (!head)
        return gang_fail(error, "out of memory");
    gang_session_write(&channel->session, &(struct gang_frame){head, data, size}, &channel->out);
    json_decref(head);
    return flush(channel, gang_now_ms() + timeout_ms, error);
}

int gang_blocking_channel_receive(struct gang_blocking_channel *channel, struct gang_frame *frame,
                                  int timeout_ms, struct gang_error *error)
{
    int64_t deadline = gang_now_ms() + timeout_ms;
    for (;;) {
        int result =
            gang_session_read(&channel->session, &channel->in, &channel->out, frame, error);
        if (result != 0)
            return result;
        result = fill(channel, deadline, error);
        if (result <= 0)
            return result;
    }
}

void gang_blocking_channel_close(struct gang_blocking_channel *channel)
{
    gang_close_at(&channel->fd);
    gang_buffer_free(&channel->in);
    gang_buffer_free(&channel->out);
}
