#include "agent/uplink.h"

#include "agent/transcript.h"
#include "base/clock.h"
#include "base/loop.h"
#include "base/memory.h"
#include "base/text.h"

#include <string.h>

enum {
    MOST_ENDPOINTS = 64,
    DIAL_MS = 5000,
    REDIAL_PAUSE_MS = 250,
    OUTAGE_WINDOW = 8 << 20, /* so that the task goes on while there is no connection */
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
    bool connected, is_detached;
    char *endpoints;

    struct gang_transcript *transcript; /* NULL if no other coordinator can come */
    enum {
        SERVING,
        ORPHANED,
        SUMMONED,
        REPORTED
    } state;
    char *summoner;
    struct gang_timer *failover;
    bool is_replaying; /* so what is sent is in the transcript already */
};

/* An orphan's messages take no room in the reliable channel, so its transcript sets the pace. */
static void set_window(const struct gang_uplink *uplink)
{
    size_t window = uplink->is_detached ? OUTAGE_WINDOW : GANG_USUAL_WINDOW;
    if (uplink->state != SERVING)
        window = gang_transcript_is_full(uplink->transcript) ? 0 : SIZE_MAX;
    if (uplink->transcript)
        gang_reliable_channel_set_window(uplink->connection, window);
}

static bool on_sending(void *owner, const struct gang_frame *frame)
{
    const struct gang_uplink *uplink = owner;
    if (!uplink->transcript || uplink->is_replaying)
        return true;
    gang_transcript_note_report(uplink->transcript, frame,
                                uplink->is_detached || uplink->state != SERVING);
    set_window(uplink);
    return uplink->state == SERVING;
}

static void send_from_transcript(void *owner, const struct gang_frame *frame)
{
    struct gang_uplink *uplink = owner;
    uplink->is_replaying = true;
    gang_reliable_channel_send(uplink->connection, frame->head, frame->data, frame->size);
    uplink->is_replaying = false;
}

static void hang_up_others(struct gang_uplink *uplink, const struct gang_channel *kept)
{
    for (size_t i = 0; i < MOST_ENDPOINTS; i++) {
        if (uplink->dials[i] != kept)
            gang_channel_close(uplink->dials[i]);
        uplink->dials[i] = NULL;
    }
}

static void give_up(struct gang_uplink *uplink, const char *reason)
{
    if (uplink->connected)
        gang_fail(&uplink->last_failure, "lost its coordinator: %s", reason);
    else
        gang_fail(&uplink->last_failure, "cannot reach its coordinator at %s: %s",
                  uplink->setup->endpoints, uplink->last_failure.text);
    uplink->handler->lost(uplink->owner, uplink->last_failure.text);
}

static void on_ready(void *owner, struct gang_channel *channel)
{
    struct gang_uplink *uplink = owner;
    hang_up_others(uplink, channel);
    /* The coordinator was only out of reach. It has given us up by now, as we gave it up. */
    if (uplink->state == ORPHANED) {
        gang_channel_close(channel);
        give_up(uplink, "they were out of contact for too long (timeouts.lost)");
        return;
    }
    json_t *introduction =
        GANG_MESSAGE(agent, .slot = uplink->setup->slot, .token = uplink->token.hex);
    gang_channel_send(channel, introduction, NULL, 0);
    gang_reliable_channel_attach(uplink->connection, channel);
    uplink->is_detached = false;
    set_window(uplink);
    if (uplink->state == SUMMONED) {
        uplink->state = REPORTED;
        send_from_transcript(uplink,
                             &(struct gang_frame){gang_transcript_sum_up(uplink->transcript)});
    }
    if (!uplink->connected)
        uplink->handler->connected(uplink->owner, gang_channel_address(channel).text);
    uplink->connected = true;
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
        give_up(uplink, reason);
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
    GANG_AUTO_FREE char *endpoints = gang_format("%s", uplink->endpoints);
    char *rest = endpoints;
    for (size_t i = 0; rest && i < MOST_ENDPOINTS; i++)
        uplink->dials[i] =
            gang_channel_dial(strsep(&rest, ","), &setup->secret, timeout, &handler, uplink);
}

static void on_detached(void *owner)
{
    struct gang_uplink *uplink = owner;
    gang_timer_start(uplink->redial, REDIAL_PAUSE_MS);
    uplink->is_detached = true;
    set_window(uplink);
    uplink->handler->room(uplink->owner);
}

/* It goes on dialing, to learn if the coordinator is alive after all. */
static void become_orphan(struct gang_uplink *uplink)
{
    if (uplink->state == SERVING)
        gang_timer_start(uplink->failover, uplink->setup->failover_ms);
    uplink->state = ORPHANED;
    gang_reliable_channel_reset(uplink->connection);
    hang_up_others(uplink, NULL);
    uplink->handler->orphaned(uplink->owner);
    on_detached(uplink);
}

static void on_lost(void *owner, const char *reason)
{
    struct gang_uplink *uplink = owner;
    if (uplink->transcript && uplink->connected)
        become_orphan(uplink);
    else
        give_up(uplink, reason);
}

static void on_failover_due(void *owner)
{
    struct gang_uplink *uplink = owner;
    GANG_AUTO_FREE char *reason = gang_format("waited %s for a new one",
                                              gang_duration_label(uplink->setup->failover_ms).text);
    give_up(uplink, reason);
}

void gang_uplink_summon(struct gang_uplink *uplink, const struct gang_message_summon *summon)
{
    if (!uplink->transcript || gang_text_is(uplink->summoner ?: "", summon->coordinator))
        return;
    become_orphan(uplink);
    uplink->state = SUMMONED;
    gang_set_text(&uplink->summoner, summon->coordinator);
    gang_set_text(&uplink->endpoints, summon->endpoints);
    gang_timer_start(uplink->redial, 0);
}

static void take_adoption(struct gang_uplink *uplink, const struct gang_message_adopted *adopted)
{
    gang_timer_stop(uplink->failover);
    uplink->state = SERVING;
    gang_transcript_replay(uplink->transcript, adopted, send_from_transcript, uplink);
    set_window(uplink);
}

static void on_message(void *owner, const struct gang_frame *frame)
{
    struct gang_uplink *uplink = owner;
    struct gang_message message;
    struct gang_error error;
    if (gang_message_decode(frame->head, &message, &error) < 0) {
        give_up(uplink, error.text);
        return;
    }
    if (uplink->transcript)
        gang_transcript_note_order(uplink->transcript, &message);
    if (uplink->transcript && message.type == GANG_MESSAGE_ADOPTED)
        take_adoption(uplink, &message.adopted);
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
                                                                on_room, on_sending};
    struct gang_uplink *uplink = gang_allocate(1, sizeof *uplink);
    struct gang_key token = gang_key_random();
    *uplink = (struct gang_uplink){
        .setup = setup,
        .handler = handler,
        .owner = owner,
        .connection = gang_reliable_channel_create(setup->lost_ms, !setup->local, &events, uplink),
        .token = gang_key_format(&token),
        .redial = gang_timer_create(dial, uplink),
        .endpoints = gang_format("%s", setup->endpoints),
        .transcript = setup->failover_ms ? gang_transcript_create() : NULL,
        .failover = gang_timer_create(on_failover_due, uplink),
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
    gang_timer_destroy(uplink->failover);
    gang_transcript_destroy(uplink->transcript);
    free(uplink->endpoints);
    free(uplink->summoner);
    free(uplink);
}
