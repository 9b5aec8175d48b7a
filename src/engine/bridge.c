/* The engine contract as JSON lines, for engines written in other languages. Each has a "type":
 *
 *     to it    fit        job, settings (its section of the job), places (of the keys), planning,
 *                         staging (as in staging/manifest.h)
 *     from it  fits       warnings, slots (that it could fill); and, if known, id and place (of the
 *                         run) and setting (as in the job)
 *              refused    reason
 *     to it    start      slot, role, arguments, secret
 *              stop       slot
 *     from it  ended      slot, reason, preempted
 *              cancelled  reason, at_once
 *              broke      reason
 *              note       text
 *
 * A slot's shape is its role's, in the job. The socket closes when the run is over. */
#include "engine/bridge.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/json.h"
#include "base/loop.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"
#include "spec/settings.h"
#include "spec/sweep.h"
#include "staging/manifest.h"

#include <poll.h>

enum {
    READ_SIZE = 16 << 10,
    LEAST_FIT_MS = 120000, /* it may have a JVM and a session to start */
};

struct bridge {
    struct gang_engine base; /* which has the socket until the watch takes it */
    struct gang_watch *watch;
    struct gang_buffer in, out;
    int to_pipe;
};

static void queue(struct bridge *bridge, json_t *message)
{
    gang_json_append(&bridge->out, message);
    gang_buffer_append(&bridge->out, "\n", 1);
    json_decref(message);
    if (bridge->to_pipe >= 0) { /* if the engine has gone, reading tells */
        gang_file_write_all(bridge->to_pipe, bridge->out.data, bridge->out.size);
        gang_buffer_clear(&bridge->out);
    } else if (bridge->watch) {
        gang_watch_set(bridge->watch, UV_READABLE | UV_WRITABLE);
    }
}

/* Sends and receives what it can without blocking. */
static int pump(struct bridge *bridge, int fd, struct gang_error *error)
{
    ssize_t sent = send(fd, bridge->out.data, bridge->out.size, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent > 0)
        gang_buffer_consume(&bridge->out, (size_t)sent);
    char *room = gang_must(gang_buffer_reserve(&bridge->in, READ_SIZE));
    ssize_t got =
        bridge->to_pipe < 0 ? recv(fd, room, READ_SIZE, MSG_DONTWAIT) : read(fd, room, READ_SIZE);
    if (got == 0 || (got < 0 && errno != EAGAIN))
        return gang_fail(error, "the engine's process has gone");
    bridge->in.size += (size_t)GANG_MAX(got, 0);
    if (bridge->in.size > GANG_MAX_FRAME)
        return gang_fail(error, "the engine sent a line of more than %s",
                         gang_size_label(GANG_MAX_FRAME).text);
    return 0;
}

int gang_bridge_fit(struct gang_engine *engine, struct gang_job *job, struct gang_error *error)
{
    struct bridge *bridge = (struct bridge *)engine;
    json_t *staging = gang_staging_manifest(job, error);
    if (!staging)
        return -1;
    queue(bridge, json_pack("{ss so sO* sO sb so}", "type", "fit", "job", gang_job_describe(job),
                            "settings", gang_job_settings(job), "places", job->places, "planning",
                            engine->only_planning, "staging", staging));
    int64_t timeout = GANG_MAX(job->timeouts.start, LEAST_FIT_MS);
    int64_t deadline = gang_now_ms() + timeout;
    const char *line;
    while (!(line = gang_buffer_take_line(&bridge->in, NULL)) || !gang_text_starts(line, "{\"")) {
        if (line)
            continue; /* a sign of life, or a JVM's own logging */
        int64_t left = deadline - gang_now_ms();
        if (left <= 0)
            return gang_fail(error, "the engine did not say within %s whether the job fits",
                             gang_duration_label(timeout).text);
        short events = bridge->out.size ? POLLIN | POLLOUT : POLLIN;
        poll(&(struct pollfd){.fd = bridge->base.fd, .events = events}, 1,
             (int)GANG_MIN(left, 1000));
        if (pump(bridge, bridge->base.fd, error) < 0)
            return -1;
    }
    json_auto_t *answer = json_loads(line, 0, NULL);
    const json_t *warnings = json_object_get(answer, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++)
        gang_job_warn(job, "%s", gang_json_text_at(warnings, i));
    gang_sweep_offer_slots(job, gang_json_int_or(answer, "slots", 1));
    json_object_update(job->setting, json_object_get(answer, "setting"));
    if (*gang_json_text(answer, "id") && !engine->only_planning) {
        gang_set_text(&job->engine_id, gang_json_text(answer, "id"));
        job->cluster = json_incref(json_object_get(answer, "place"));
    }
    if (gang_json_is(answer, "refused"))
        return gang_fail(error, "%s", gang_json_text(answer, "reason"));
    return gang_json_is(answer, "fits") ? 0
                                        : gang_fail(error, "the engine's answer makes no sense");
}

static void on_ready(void *owner, int events)
{
    struct bridge *bridge = owner;
    struct gang_error error;
    int result = pump(bridge, gang_watch_fd(bridge->watch), &error);
    for (const char *line; result == 0 && (line = gang_buffer_take_line(&bridge->in, NULL));) {
        json_auto_t *report = json_loads(line, 0, NULL);
        if (gang_json_is(report, "ended"))
            bridge->base.listener->ended(bridge->base.owner, gang_json_int_or(report, "slot", -1),
                                         gang_json_text(report, "reason"),
                                         gang_json_flag(report, "preempted"));
        else if (gang_json_is(report, "cancelled"))
            bridge->base.listener->cancelled(bridge->base.owner, gang_json_text(report, "reason"),
                                             gang_json_flag(report, "at_once"));
        else if (gang_json_is(report, "note"))
            bridge->base.listener->note(bridge->base.owner, gang_json_text(report, "text"));
        else if (gang_json_is(report, "broke"))
            result = gang_fail(&error, "%s", gang_json_text(report, "reason"));
        else
            result = gang_fail(&error, "the engine's report makes no sense");
    }
    if (result == 0) {
        gang_watch_set(bridge->watch, UV_READABLE | (bridge->out.size ? UV_WRITABLE : 0));
        return;
    }
    gang_watch_destroy(bridge->watch);
    bridge->watch = NULL;
    bridge->base.listener->broke(bridge->base.owner, error.text);
}

static void bridge_open(struct gang_engine *engine, const struct gang_job *job)
{
    struct bridge *bridge = (struct bridge *)engine;
    bridge->watch = gang_watch_create(gang_take_fd(&bridge->base.fd), on_ready, bridge);
    gang_watch_set(bridge->watch, UV_READABLE);
}

static int bridge_start(struct gang_engine *engine, const struct gang_slot *slot,
                        struct gang_error *error)
{
    queue((struct bridge *)engine,
          json_pack("{ss si ss sO ss}", "type", "start", "slot", slot->id, "role", slot->role->name,
                    "arguments", slot->arguments, "secret", gang_key_format(slot->secret).hex));
    return 0;
}

static void bridge_stop(struct gang_engine *engine, int slot)
{
    queue((struct bridge *)engine, json_pack("{ss si}", "type", "stop", "slot", slot));
}

static void bridge_destroy(struct gang_engine *engine)
{
    struct bridge *bridge = (struct bridge *)engine;
    gang_close_at(&bridge->base.fd);
    gang_watch_destroy(bridge->watch);
    gang_buffer_free(&bridge->in);
    gang_buffer_free(&bridge->out);
    free(bridge);
}

const struct gang_slot_operations gang_bridge_slots = {bridge_open, bridge_start, bridge_stop};

const struct gang_engine_type gang_callers_engine = {
    .fit = gang_bridge_fit,
    .slots = &gang_bridge_slots,
};

struct gang_engine *gang_bridge_create(const struct gang_engine_type *type, int fd, int to_pipe)
{
    struct bridge *bridge = gang_allocate(1, sizeof *bridge);
    bridge->base = (struct gang_engine){type, bridge_destroy, fd};
    bridge->to_pipe = to_pipe;
    return &bridge->base;
}
