#include "coordinator/server/summons.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/loop.h"
#include "base/memory.h"
#include "base/socket.h"
#include "wire/channel.h"
#include "wire/messages.h"

enum {
    DIAL_MS = 5000,
    PAUSE_MS = 500,
    MOST_AT_ONCE = 256, /* calls, each of which takes a descriptor */
};

/* To one address of one agent. */
struct call {
    struct gang_summons *summons;
    int seat;
    struct gang_label endpoint;
    struct gang_channel *channel; /* NULL between tries */
};

struct gang_summons {
    const struct gang_past *past;
    struct gang_key key;
    struct gang_key_text name; /* of this coordinator */
    const char *endpoints;
    struct call *calls;
    size_t count, next, open;
    bool *has_answered; /* for each seat */
    struct gang_timer *timer;
    int64_t deadline;
};

static void forget_channel(struct call *call)
{
    call->summons->open -= call->channel != NULL;
    call->channel = NULL;
}

static void on_ready(void *owner, struct gang_channel *channel)
{
    const struct call *call = owner;
    const struct gang_summons *summons = call->summons;
    json_t *message =
        GANG_MESSAGE(summon, .slot = summons->past->seats[call->seat].slot,
                     .endpoints = summons->endpoints, .coordinator = summons->name.hex);
    gang_channel_send(channel, message, NULL, 0);
}

/* An address such as a bridge's may lead to another of the run's agents. */
static void on_answer(void *owner, struct gang_channel *channel, const struct gang_frame *frame)
{
    struct call *call = owner;
    struct gang_summons *summons = call->summons;
    struct gang_message_pong pong;
    struct gang_error ignored;
    if (gang_message_decode_pong(frame->head, &pong, &ignored) == 0 &&
        pong.slot == summons->past->seats[call->seat].slot)
        summons->has_answered[call->seat] = true;
    gang_channel_close(channel);
    forget_channel(call);
}

static void on_closed(void *owner, struct gang_channel *channel, const char *reason)
{
    forget_channel(owner);
}

static void call_more(void *owner)
{
    static const struct gang_channel_handler handler = {on_ready, on_answer, on_closed};
    struct gang_summons *summons = owner;
    for (size_t i = 0; i < summons->count; i++) {
        struct call *call = &summons->calls[i];
        if (summons->has_answered[call->seat]) {
            gang_channel_close(call->channel);
            forget_channel(call);
        }
    }
    for (size_t i = 0; i < summons->count && summons->open < MOST_AT_ONCE; i++) {
        struct call *call = &summons->calls[summons->next++ % summons->count];
        if (call->channel || summons->has_answered[call->seat])
            continue;
        call->channel =
            gang_channel_dial(call->endpoint.text, &summons->key, DIAL_MS, &handler, call);
        summons->open++;
    }
    if (gang_now_ms() < summons->deadline)
        gang_timer_start(summons->timer, summons->open < MOST_AT_ONCE ? PAUSE_MS : PAUSE_MS / 10);
}

static void add_calls(struct gang_summons *summons, int seat)
{
    const json_t *agent = summons->past->seats[seat].agent, *address;
    size_t i;
    json_array_foreach(json_object_get(agent, "addresses"), i, address) {
        summons->calls = gang_grow(summons->calls, summons->count, sizeof *summons->calls);
        summons->calls[summons->count++] =
            (struct call){summons, seat,
                          gang_endpoint(gang_json_text(address, "address"),
                                        gang_json_int_or(agent, "probe_port", 0))};
    }
}

struct gang_summons *gang_summons_start(const struct gang_past *past, const struct gang_key *secret,
                                        const char *endpoints)
{
    struct gang_summons *summons = gang_allocate(1, sizeof *summons);
    struct gang_key name = gang_key_random();
    *summons = (struct gang_summons){
        .past = past,
        .key = gang_key_for_probes(secret),
        .name = gang_key_format(&name),
        .endpoints = endpoints,
        .has_answered = gang_allocate((size_t)past->seat_count, sizeof(bool)),
        .timer = gang_timer_create(call_more, summons),
        .deadline = gang_now_ms() + past->job->timeouts.lost,
    };
    for (int seat = 0; seat < past->seat_count; seat++)
        if (gang_past_has_agent(&past->seats[seat]))
            add_calls(summons, seat);
    if (summons->count)
        gang_timer_start(summons->timer, 0);
    return summons;
}

void gang_summons_destroy(struct gang_summons *summons)
{
    if (!summons)
        return;
    for (size_t i = 0; i < summons->count; i++)
        gang_channel_close(summons->calls[i].channel);
    gang_timer_destroy(summons->timer);
    free(summons->calls);
    free(summons->has_answered);
    free(summons);
}
