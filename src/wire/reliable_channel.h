/* The link between an agent and its coordinator, which outlives any one connection.
 *
 * Messages are numbered, and kept until they are acknowledged, so each arrives once and in order
 * however often the agent redials. The same count bounds memory: a sender of bulk data holds off
 * while the reliable channel is full. */
#pragma once

#include "wire/channel.h"

enum {
    GANG_USUAL_WINDOW = 256 << 10
};

struct gang_reliable_channel;

/* A callback may destroy the reliable channel. */
struct gang_reliable_channel_handler {
    void (*message)(void *owner, const struct gang_frame *frame);
    /* The connection broke, and there is time to attach another. May be NULL. */
    void (*detached)(void *owner);
    /* The peer is given up for good. */
    void (*lost)(void *owner, const char *reason);
    /* The reliable channel was full, and has room again. May be NULL. */
    void (*room)(void *owner);
    /* Sees each message that is to be sent, and returns false to have it dropped. May be NULL. */
    bool (*sending)(void *owner, const struct gang_frame *frame);
};

/* The peer is lost after `lost_ms` of silence; or, unless `redials`, when the connection ends. */
struct gang_reliable_channel *
gang_reliable_channel_create(int64_t lost_ms, bool redials,
                             const struct gang_reliable_channel_handler *handler, void *owner);
void gang_reliable_channel_destroy(struct gang_reliable_channel *reliable);

/* Takes over a channel in place of the current one, and sends again what is unacknowledged. */
void gang_reliable_channel_attach(struct gang_reliable_channel *reliable,
                                  struct gang_channel *channel);

/* Takes over `head`, and copies the data. */
void gang_reliable_channel_send(struct gang_reliable_channel *reliable, json_t *head,
                                const void *data, size_t size);

/* Closes the connection, and forgets all that was sent and received, to start with another peer. */
void gang_reliable_channel_reset(struct gang_reliable_channel *reliable);

/* Sets how many bytes may be unacknowledged before it is full. */
void gang_reliable_channel_set_window(struct gang_reliable_channel *reliable, size_t bytes);

bool gang_reliable_channel_is_full(const struct gang_reliable_channel *reliable);

/* Once it is lost: whether the peer fell silent, and did not close the connection. */
bool gang_reliable_channel_has_timed_out(const struct gang_reliable_channel *reliable);
