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

#define GANG_PROTOCOL gang_bridge_message
#define GANG_PROTOCOL_TABLE "engine/bridge_messages.def"
#include "wire/protocol_declare.inc"

#define GANG_PROTOCOL gang_bridge_message
#define GANG_PROTOCOL_TABLE "engine/bridge_messages.def"
#include "wire/protocol_define.inc"

#define BRIDGE_MESSAGE(name, ...) GANG_ENCODE(gang_bridge_message, name, __VA_ARGS__)

enum {
    READ_SIZE = 16 << 10,
    LEAST_FIT_MS = 120000, /* it may have a JVM and a session to start */
};

struct bridge {
    struct gang_engine base; /* which has the socket until the watch takes it */
    struct gang_watch *watch;
    struct gang_buffer in, out;
    int to_pipe;
    bool is_replaceable; /* if its process goes, the cluster starts another, with a new coordinator
                          */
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

/* Waits for the next message, and lends its line; or gives NULL. */
static const char *await_answer(struct bridge *bridge, int64_t timeout, struct gang_error *error)
{
    for (int64_t deadline = gang_now_ms() + timeout;;) {
        const char *line = gang_buffer_take_line(&bridge->in, NULL);
        if (line && gang_text_starts(line, "{\""))
            return line;
        if (line)
            continue; /* a sign of life, or a JVM's own logging */
        int64_t left = deadline - gang_now_ms();
        if (left <= 0) {
            gang_fail(error, "the engine did not say within %s whether the job fits",
                      gang_duration_label(timeout).text);
            return NULL;
        }
        short events = bridge->out.size ? POLLIN | POLLOUT : POLLIN;
        poll(&(struct pollfd){.fd = bridge->base.fd, .events = events}, 1,
             (int)GANG_MIN(left, 1000));
        if (pump(bridge, bridge->base.fd, error) < 0)
            return NULL;
    }
}

static void accept_fit(struct gang_engine *engine, struct gang_job *job,
                       const struct gang_bridge_message_fits *fits)
{
    for (size_t i = 0; i < json_array_size(fits->warnings); i++)
        gang_job_warn(job, "%s", gang_json_text_at(fits->warnings, i));
    gang_sweep_offer_slots(job, fits->slots);
    json_object_update(job->setting, fits->setting);
    if (fits->has_store)
        engine->store = &gang_bridge_store;
    if (fits->id && !engine->only_planning) {
        gang_set_text(&job->engine_id, fits->id);
        job->cluster = json_incref(fits->place);
    }
}

int gang_bridge_fit(struct gang_engine *engine, struct gang_job *job, struct gang_error *error)
{
    struct bridge *bridge = (struct bridge *)engine;
    json_auto_t *staging = gang_staging_manifest(job, error);
    if (!staging)
        return -1;
    json_auto_t *description = gang_job_describe(job);
    queue(bridge, BRIDGE_MESSAGE(fit, .job = description, .settings = gang_job_settings(job),
                                 .places = job->places, .planning = engine->only_planning,
                                 .staging = staging));
    const char *line = await_answer(bridge, GANG_MAX(job->timeouts.start, LEAST_FIT_MS), error);
    if (!line)
        return -1;

    json_auto_t *json = json_loads(line, 0, NULL);
    struct gang_bridge_message answer;
    if (gang_bridge_message_decode(json, &answer, error) < 0)
        return gang_fail_in(error, "the engine's answer makes no sense");
    if (answer.type == GANG_BRIDGE_REFUSED)
        return gang_fail(error, "%s", answer.refused.reason);
    if (answer.type != GANG_BRIDGE_FITS)
        return gang_fail(error, "the engine did not say whether the job fits");
    accept_fit(engine, job, &answer.fits);
    return 0;
}

static int take_report(const struct gang_engine *engine, const char *line, struct gang_error *error)
{
    json_auto_t *json = json_loads(line, 0, NULL);
    struct gang_bridge_message report;
    if (gang_bridge_message_decode(json, &report, error) < 0)
        return gang_fail_in(error, "the engine's report makes no sense");
    switch (report.type) {
    case GANG_BRIDGE_ENDED:
        engine->listener->ended(engine->owner, report.ended.slot, report.ended.reason,
                                gang_cause_named(report.ended.cause_code));
        return 0;
    case GANG_BRIDGE_CANCELLED:
        engine->listener->cancelled(engine->owner, report.cancelled.reason,
                                    report.cancelled.at_once);
        return 0;
    case GANG_BRIDGE_ANSWER:
        engine->listener->answered(engine->owner, report.answer.line);
        return 0;
    case GANG_BRIDGE_NOTE:
        engine->listener->note(engine->owner, report.note.text);
        return 0;
    case GANG_BRIDGE_STORED:
        engine->listener->stored(engine->owner, report.stored.digest, report.stored.refusal);
        return 0;
    case GANG_BRIDGE_BROKE:
        return gang_fail(error, "%s", report.broke.reason);
    default:
        return gang_fail(error, "the engine has sent a message that is not a report");
    }
}

static void on_ready(void *owner, int events)
{
    struct bridge *bridge = owner;
    struct gang_error error;
    int result = pump(bridge, gang_watch_fd(bridge->watch), &error);
    bool has_gone = result < 0;
    for (const char *line; result == 0 && (line = gang_buffer_take_line(&bridge->in, NULL));)
        result = take_report(&bridge->base, line, &error);
    if (result == 0) {
        gang_watch_set(bridge->watch, UV_READABLE | (bridge->out.size ? UV_WRITABLE : 0));
        return;
    }
    gang_watch_destroy(bridge->watch);
    bridge->watch = NULL;
    if (has_gone && bridge->is_replaceable)
        bridge->base.listener->replaced(bridge->base.owner);
    else
        bridge->base.listener->broke(bridge->base.owner, error.text);
}

static void bridge_open(struct gang_engine *engine, const struct gang_job *job)
{
    struct bridge *bridge = (struct bridge *)engine;
    bridge->is_replaceable = job->timeouts.failover > 0;
    bridge->watch = gang_watch_create(gang_take_fd(&bridge->base.fd), on_ready, bridge);
    gang_watch_set(bridge->watch, UV_READABLE);
}

static int bridge_start(struct gang_engine *engine, const struct gang_slot *slot,
                        struct gang_error *error)
{
    queue((struct bridge *)engine, BRIDGE_MESSAGE(start, .slot = slot->id, .role = slot->role->name,
                                                  .arguments = slot->arguments,
                                                  .secret = gang_key_format(slot->secret).hex));
    return 0;
}

static void bridge_stop(struct gang_engine *engine, int slot)
{
    queue((struct bridge *)engine, BRIDGE_MESSAGE(stop, .slot = slot));
}

static void bridge_take_over(struct gang_engine *engine, json_t *slots)
{
    queue((struct bridge *)engine, BRIDGE_MESSAGE(take_over, .slots = slots));
}

static void bridge_put(struct gang_engine *engine, const char *run, const char *digest,
                       const char *file)
{
    queue((struct bridge *)engine, BRIDGE_MESSAGE(put, .run = run, .digest = digest, .file = file));
}

static void bridge_remove(struct gang_engine *engine, const char *run, const char *digest)
{
    queue((struct bridge *)engine, BRIDGE_MESSAGE(remove, .run = run, .digest = digest));
}

static void bridge_destroy(struct gang_engine *engine)
{
    struct bridge *bridge = (struct bridge *)engine;
    if (bridge->watch) /* the store's last orders */
        send(gang_watch_fd(bridge->watch), bridge->out.data, bridge->out.size,
             MSG_NOSIGNAL | MSG_DONTWAIT);
    gang_close_at(&bridge->base.fd);
    gang_watch_destroy(bridge->watch);
    gang_buffer_free(&bridge->in);
    gang_buffer_free(&bridge->out);
    free(bridge);
}

const struct gang_slot_operations gang_bridge_slots = {bridge_open, bridge_start, bridge_stop,
                                                       bridge_take_over};
const struct gang_store_operations gang_bridge_store = {bridge_put, bridge_remove};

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
