/* A blocking connection of the wire, for a process that has no event loop: the user's own, or a
 * short command such as `kill`. */
#pragma once

#include "wire/session.h"

struct gang_blocking_channel {
    int fd; /* -1 when closed */
    struct gang_session session;
    struct gang_buffer in, out;
};

/* Dials, and shakes hands unless `secret` is NULL. On failure the channel is left closed. */
int gang_blocking_channel_open(struct gang_blocking_channel *channel, const char *endpoint,
                               const struct gang_key *secret, int timeout_ms,
                               struct gang_error *error);

/* Takes over `head`, which may be NULL if making it failed. */
int gang_blocking_channel_send(struct gang_blocking_channel *channel, json_t *head,
                               const void *data, size_t size, int timeout_ms,
                               struct gang_error *error);

/* Returns 1 with a message (owned and borrowed as from gang_session_read), or 0 at the time-out. */
int gang_blocking_channel_receive(struct gang_blocking_channel *channel, struct gang_frame *frame,
                                  int timeout_ms, struct gang_error *error);

void gang_blocking_channel_close(struct gang_blocking_channel *channel);
