#include "wire/reliable_channel.h"

#include "base/json.h"
#include "base/loop.h"
#include "base/memory.h"

#include <string.h>
#include <sys/queue.h>

enum {
    ACKNOWLEDGE_AFTER = GANG_USUAL_WINDOW / 4,
    HEAD_WEIGHT = 2 << 10, /* about what a parsed head takes in memory */
    BEATS_UNTIL_LOST = 8,
    BEATS_UNTIL_REDIAL = 3,
};

struct unacked_message {
    STAILQ_ENTRY(unacked_message) next;
    json_t *head;
    size_t size;
    char data[];
};

struct gang_reliable_channel {
    struct gang_channel *channel; /* NULL between connections */
    STAILQ_HEAD(, unacked_message) unacknowledged;
    size_t weight; /* of those */
    size_t window;
    int64_t sent, received;
    size_t weight_received; /* since our last acknowledgement */

    /* Silence is counted in our own beats and not by the clock, so that a pause of this process,
     * or of the whole machine, is not blamed on the peer. */
    struct gang_timer *beat;
    int silent_beats;
    int64_t lost_ms;
    bool redials;

    const struct gang_reliable_channel_handler *handler;
    void *owner;
};

static void acknowledge(struct gang_reliable_channel *reliable)
{
    reliable->weight_received = 0;
    if (reliable->channel)
        gang_channel_send(reliable->channel, json_pack("{sI}", "ack", reliable->received), NULL, 0);
}

static void forget_up_to(struct gang_reliable_channel *reliable, int64_t number)
{
    struct unacked_message *unacked_message;
    while ((unacked_message = STAILQ_FIRST(&reliable->unacknowledged)) &&
           gang_json_integer(unacked_message->head, "seq") <= number) {
        STAILQ_REMOVE_HEAD(&reliable->unacknowledged, next);
        reliable->weight -= HEAD_WEIGHT + unacked_message->size;
        json_decref(unacked_message->head);
        free(unacked_message);
    }
}

static void on_message(void *owner, struct gang_channel *channel, const struct gang_frame *frame)
{
    struct gang_reliable_channel *reliable = owner;
    reliable->silent_beats = 0;
    if (json_object_get(frame->head, "ack")) {
        bool was_full = gang_reliable_channel_is_full(reliable);
        forget_up_to(reliable, gang_json_integer(frame->head, "ack"));
        if (was_full && !gang_reliable_channel_is_full(reliable) && reliable->handler->room)
            reliable->handler->room(reliable->owner);
        return;
    }
    /* A message with no number is the peer's last word, sent outside any reliable channel. */
    int64_t number = gang_json_integer(frame->head, "seq");
    if (number && number <= reliable->received)
        return;
    reliable->received = GANG_MAX(number, reliable->received);
    json_object_del(frame->head, "seq");
    reliable->weight_received += HEAD_WEIGHT + frame->size;
    if (reliable->weight_received >= ACKNOWLEDGE_AFTER)
        acknowledge(reliable);
    reliable->handler->message(reliable->owner, frame);
}

static void on_closed(void *owner, struct gang_channel *channel, const char *reason)
{
    struct gang_reliable_channel *reliable = owner;
    reliable->channel = NULL;
    if (!reliable->redials) {
        gang_timer_stop(reliable->beat);
        reliable->handler->lost(reliable->owner, reason);
    } else if (reliable->handler->detached) {
        reliable->handler->detached(reliable->owner);
    }
}

static void on_beat(void *owner)
{
    struct gang_reliable_channel *reliable = owner;
    struct gang_channel *channel = reliable->channel;
    if (++reliable->silent_beats > BEATS_UNTIL_LOST) {
        gang_channel_close(channel);
        reliable->channel = NULL;
        GANG_AUTO_FREE char *reason =
            gang_format("nothing was heard from it for %s (timeouts.lost)",
                        gang_duration_label(reliable->lost_ms).text);
        reliable->handler->lost(reliable->owner, reason);
        return;
    }
    gang_timer_start(reliable->beat, reliable->lost_ms / BEATS_UNTIL_LOST + 1);
    acknowledge(reliable);
    /* A connection can die without a word, as when a firewall forgets it. */
    if (channel && reliable->redials && reliable->silent_beats > BEATS_UNTIL_REDIAL) {
        gang_channel_close(channel);
        on_closed(reliable, NULL, "");
    }
}

struct gang_reliable_channel *
gang_reliable_channel_create(int64_t lost_ms, bool redials,
                             const struct gang_reliable_channel_handler *handler, void *owner)
{
    struct gang_reliable_channel *reliable = gang_allocate(1, sizeof *reliable);
    *reliable = (struct gang_reliable_channel){.beat = gang_timer_create(on_beat, reliable),
                                               .window = GANG_USUAL_WINDOW,
                                               .lost_ms = lost_ms,
                                               .redials = redials,
                                               .handler = handler,
                                               .owner = owner};
    STAILQ_INIT(&reliable->unacknowledged);
    gang_timer_start(reliable->beat, lost_ms / BEATS_UNTIL_LOST + 1);
    return reliable;
}

void gang_reliable_channel_destroy(struct gang_reliable_channel *reliable)
{
    if (!reliable)
        return;
    forget_up_to(reliable, reliable->sent);
    gang_channel_close(reliable->channel);
    gang_timer_destroy(reliable->beat);
    free(reliable);
}

static void transmit(struct gang_reliable_channel *reliable,
                     const struct unacked_message *unacked_message)
{
    if (reliable->channel)
        gang_channel_send(reliable->channel, json_incref(unacked_message->head),
                          unacked_message->data, unacked_message->size);
}

void gang_reliable_channel_attach(struct gang_reliable_channel *reliable,
                                  struct gang_channel *channel)
{
    static const struct gang_channel_handler handler = {.message = on_message, .closed = on_closed};
    gang_channel_close(reliable->channel);
    reliable->channel = channel;
    reliable->silent_beats = 0;
    gang_channel_claim(channel, &handler, reliable);
    if (reliable->received)
        acknowledge(reliable);
    const struct unacked_message *unacked_message;
    STAILQ_FOREACH(unacked_message, &reliable->unacknowledged, next)
        transmit(reliable, unacked_message);
}

void gang_reliable_channel_send(struct gang_reliable_channel *reliable, json_t *head,
                                const void *data, size_t size)
{
    const struct gang_reliable_channel_handler *handler = reliable->handler;
    if (handler->sending &&
        !handler->sending(reliable->owner, &(struct gang_frame){head, data, size})) {
        json_decref(head);
        return;
    }
    struct unacked_message *unacked_message = gang_must(malloc(sizeof *unacked_message + size));
    unacked_message->head = json_copy(head); /* the same head may be on its way to many peers */
    json_decref(head);
    json_object_set_new(unacked_message->head, "seq", json_integer(++reliable->sent));
    unacked_message->size = size;
    if (size)
        memcpy(unacked_message->data, data, size);
    STAILQ_INSERT_TAIL(&reliable->unacknowledged, unacked_message, next);
    reliable->weight += HEAD_WEIGHT + size;
    transmit(reliable, unacked_message);
}

void gang_reliable_channel_reset(struct gang_reliable_channel *reliable)
{
    forget_up_to(reliable, reliable->sent);
    gang_channel_close(reliable->channel);
    reliable->channel = NULL;
    reliable->sent = reliable->received = 0;
    reliable->weight_received = 0;
    reliable->silent_beats = 0;
    gang_timer_start(reliable->beat, reliable->lost_ms / BEATS_UNTIL_LOST + 1);
}

void gang_reliable_channel_set_window(struct gang_reliable_channel *reliable, size_t bytes)
{
    reliable->window = bytes;
}

bool gang_reliable_channel_is_full(const struct gang_reliable_channel *reliable)
{
    return reliable->weight >= reliable->window;
}

bool gang_reliable_channel_has_timed_out(const struct gang_reliable_channel *reliable)
{
    return reliable->silent_beats > BEATS_UNTIL_LOST;
}
