#include "agent/probe.h"

#include "base/json.h"
#include "base/loop.h"
#include "base/memory.h"

enum {
    ROUND_MS = 2500,
    HASTY_WAIT_MS = 150
};

struct dial {
    struct gang_prober *prober;
    struct gang_channel *channel; /* NULL once it has its result */
    int slot;
    json_t *results; /* its target's, borrowed */
    size_t position;
};

struct gang_prober {
    int slot;
    struct gang_key secret;
    struct gang_reliable_channel *connection;
    struct gang_port *port;
    struct gang_timer *deadline;

    json_t *report; /* holds a result for each address: true, or why not */
    struct dial *dials;
    size_t dial_count, pending;
    size_t targets_unreached;
    bool hasty;
};

static void clear(struct gang_prober *prober)
{
    for (size_t i = 0; i < prober->dial_count; i++)
        gang_channel_close(prober->dials[i].channel);
    free(prober->dials);
    json_decref(prober->report);
    gang_timer_stop(prober->deadline);
    prober->dials = NULL;
    prober->report = NULL;
    prober->dial_count = prober->pending = prober->targets_unreached = 0;
}

static void report(void *owner)
{
    struct gang_prober *prober = owner;
    gang_reliable_channel_send(prober->connection, json_incref(prober->report), NULL, 0);
    clear(prober);
}

static bool any_reached(const json_t *results)
{
    for (size_t i = 0; i < json_array_size(results); i++)
        if (json_array_get(results, i) == json_true())
            return true;
    return false;
}

static void settle(struct dial *dial, json_t *result)
{
    struct gang_prober *prober = dial->prober;
    bool first = result == json_true() && !any_reached(dial->results);
    json_array_set_new(dial->results, dial->position, result);
    gang_channel_close(dial->channel);
    dial->channel = NULL;
    if (--prober->pending == 0)
        report(prober);
    else if (first && --prober->targets_unreached == 0 && prober->hasty)
        gang_timer_start(prober->deadline, HASTY_WAIT_MS);
}

static void on_ready(void *owner, struct gang_channel *channel)
{
    gang_channel_send(channel, json_pack("{ss}", "type", "probe"), NULL, 0);
}

static void on_answer(void *owner, struct gang_channel *channel, const struct gang_frame *message)
{
    struct dial *dial = owner;
    bool right = gang_json_int_or(message->head, "slot", -1) == dial->slot;
    settle(dial, right ? json_true() : json_string("another host answers there"));
}

static void on_failed(void *owner, struct gang_channel *channel, const char *reason)
{
    settle(owner, gang_json_string(reason));
}

void gang_prober_start(struct gang_prober *prober, json_t *order)
{
    static const struct gang_channel_handler handler = {on_ready, on_answer, on_failed};
    clear(prober);
    const json_t *targets = json_object_get(order, "targets");
    size_t most = 0;
    for (size_t i = 0; i < json_array_size(targets); i++)
        most += json_array_size(json_object_get(json_array_get(targets, i), "endpoints"));
    prober->dials = gang_allocate(most, sizeof *prober->dials);
    prober->hasty = gang_json_flag(order, "hasty");

    json_t *all = json_array();
    for (size_t i = 0; i < json_array_size(targets); i++) {
        const json_t *endpoints = json_object_get(json_array_get(targets, i), "endpoints");
        int slot = gang_json_int_or(json_array_get(targets, i), "slot", -1);
        json_t *results = json_array();
        json_array_append_new(all, results);
        if (slot == prober->slot)
            continue;
        prober->targets_unreached++;
        for (size_t position = 0; position < json_array_size(endpoints); position++) {
            struct dial *dial = &prober->dials[prober->dial_count++];
            *dial = (struct dial){prober, NULL, slot, results, position};
            json_array_append_new(results, json_string("no answer"));
            dial->channel = gang_channel_dial(gang_json_text_at(endpoints, position),
                                              &prober->secret, ROUND_MS, &handler, dial);
        }
    }
    prober->pending = prober->dial_count;
    prober->report = json_pack("{ss si so}", "type", "probed", "round",
                               gang_json_int_or(order, "round", 0), "results", all);
    gang_timer_start(prober->deadline, ROUND_MS);
}

static void on_probed(void *owner, struct gang_channel *channel, const struct gang_frame *message)
{
    const struct gang_prober *prober = owner;
    gang_channel_send(channel, json_pack("{ss si}", "type", "here", "slot", prober->slot), NULL, 0);
}

struct gang_prober *gang_prober_create(int slot, const struct gang_key *secret,
                                       struct gang_reliable_channel *connection,
                                       struct gang_error *error)
{
    static const struct gang_channel_handler callers = {.message = on_probed};
    struct gang_prober *prober = gang_allocate(1, sizeof *prober);
    prober->slot = slot;
    /* A key of its own, so that an agent's port cannot be taken for the coordinator's. */
    prober->secret = gang_key_derive(secret, "probe", sizeof "probe");
    prober->connection = connection;
    prober->deadline = gang_timer_create(report, prober);
    prober->port = gang_port_open(NULL, 0, &prober->secret, &callers, prober, error);
    if (prober->port)
        return prober;
    gang_prober_destroy(prober);
    return NULL;
}

void gang_prober_destroy(struct gang_prober *prober)
{
    if (!prober)
        return;
    clear(prober);
    gang_timer_destroy(prober->deadline);
    gang_port_close(prober->port);
    free(prober);
}

int gang_prober_port(const struct gang_prober *prober)
{
    return gang_port_number(prober->port);
}
