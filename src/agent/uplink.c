#include "agent/uplink.h"

#include "base/clock.h"
#include "base/loop.h"
#include "base/memory.h"

#include <string.h>

enum {
    MOST_ENDPOINTS = 64,
    DIAL_MS = 5000,
    REDIAL_PAUSE_MS = 250
};

struct gang_uplink {
    const struct gang_agent_setup *setup;
    const struct gang_uplink_handler *handler;
    void *owner;
    struct gang_reliable_channel *connection;
    struct gang_key_text token;
    struct gang_channel *dials[MOST_ENDPOINTS]; /* all are tried at once, and the first wins */
    struct gang_timer *redial;
    struct gang_error last_failure;
    int64_t began;
    bool connected;
};

static void hang_up_others(struct gang_uplink *uplink, const struct gang_channel *kept)
{
    for (size_t i = 0; i < MOST_ENDPOINTS; i++) {
        if (uplink->dials[i] != kept)
            gang_channel_close(uplink->dials[i]);
        uplink->dials[i] = NULL;
    }
}

static void on_ready(void *owner, struct gang_channel *channel)
{
    struct gang_uplink *uplink = owner;
    hang_up_others(uplink, channel);
    json_t *introduction =
        GANG_MESSAGE(agent, .slot = uplink->setup->slot, .token = uplink->token.hex);
    gang_channel_send(channel, introduction, NULL, 0);
    gang_reliable_channel_attach(uplink->connection, channel);
    if (!uplink->connected)
        uplink->handler->connected(uplink->owner, gang_channel_address(channel).text);
    uplink->connected = true;
}

static void on_lost(void *owner, const char *reason)
{
    struct gang_uplink *uplink = owner;
    if (uplink->connected)
        gang_fail(&uplink->last_failure, "lost its coordinator: %s", reason);
    else
        gang_fail(&uplink->last_failure, "cannot reach its coordinator at %s: %s",
                  uplink->setup->endpoints, uplink->last_failure.text);
    uplink->handler->lost(uplink->owner, uplink->last_failure.text);
}

static void on_dial_failed(void *owner, struct gang_channel *channel, const char *reason)
{
    struct gang_uplink *uplink = owner;
    bool waiting = false;
    for (size_t i = 0; i < MOST_ENDPOINTS; i++) {
        if (uplink->dials[i] == channel)
            uplink->dials[i] = NULL;
        waiting = waiting || uplink->dials[i];
    }
    gang_fail(&uplink->last_failure, "%s", reason);
    bool overdue = !uplink->connected && !waiting && uplink->setup->dial_ms &&
                   gang_now_ms() - uplink->began >= uplink->setup->dial_ms;
    if (uplink->setup->local || overdue)
        on_lost(uplink, reason);
    else if (!waiting)
        gang_timer_start(uplink->redial, REDIAL_PAUSE_MS);
}

static void dial(void *owner)
{
    static const struct gang_channel_handler handler = {.ready = on_ready,
                                                        .closed = on_dial_failed};
    struct gang_uplink *uplink = owner;
    const struct gang_agent_setup *setup = uplink->setup;
    /* On one host there is one try, and a coordinator that is slow is only busy. */
    int64_t timeout = setup->local ? setup->lost_ms : GANG_MIN(DIAL_MS, setup->lost_ms / 4 + 1);
    GANG_AUTO_FREE char *endpoints = gang_format("%s", setup->endpoints);
    char *rest = endpoints;
    for (size_t i = 0; rest && i < MOST_ENDPOINTS; i++)
        uplink->dials[i] =
            gang_channel_dial(strsep(&rest, ","), &setup->secret, timeout, &handler, uplink);
}

static void on_detached(void *owner)
{
    gang_timer_start(((struct gang_uplink *)owner)->redial, REDIAL_PAUSE_MS);
}

static void on_message(void *owner, const struct gang_frame *frame)
{
    struct gang_uplink *uplink = owner;
    struct gang_message message;
    struct gang_error error;
    if (gang_message_decode(frame->head, &message, &error) < 0)
        on_lost(uplink, error.text);
    else
        uplink->handler->message(uplink->owner, &message, frame);
}

static void on_room(void *owner)
{
    const struct gang_uplink *uplink = owner;
    uplink->handler->room(uplink->owner);
}

struct gang_uplink *gang_uplink_create(const struct gang_agent_setup *setup,
                                       const struct gang_uplink_handler *handler, void *owner)
{
    static const struct gang_reliable_channel_handler events = {on_message, on_detached, on_lost,
                                                                on_room};
    struct gang_uplink *uplink = gang_allocate(1, sizeof *uplink);
    struct gang_key token = gang_key_random();
    *uplink = (struct gang_uplink){
        .setup = setup,
        .handler = handler,
        .owner = owner,
        .connection = gang_reliable_channel_create(setup->lost_ms, !setup->local, &events, uplink),
        .token = gang_key_format(&token),
        .redial = gang_timer_create(dial, uplink),
        .began = gang_now_ms(),
        .last_failure.text = "no answer",
    };
    dial(uplink);
    return uplink;
}

struct gang_reliable_channel *gang_uplink_connection(const struct gang_uplink *uplink)
{
    return uplink->connection;
}

void gang_uplink_destroy(struct gang_uplink *uplink)
{
    if (!uplink)
        return;
    hang_up_others(uplink, NULL);
    gang_timer_destroy(uplink->redial);
    gang_reliable_channel_destroy(uplink->connection);
    free(uplink);
}
