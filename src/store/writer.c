#include "store/writer.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/loop.h"
#include "base/memory.h"
#include "base/units.h"
#include "journal/outputs.h"
#include "spec/store_url.h"
#include "store/helper.h"
#include "store/messages.h"

#include <fcntl.h>

enum {
    READ_SIZE = 4 << 10,
    RETRY_MS = 2000,
    OUTAGE_MS = 15 * 60 * 1000,
    SILENCE_MS = 10 * 60 * 1000,
    LAST_ANSWER_MS = 20 * 1000,
};

struct gang_store_writer {
    const char *url, *run;
    const struct gang_store_writer_listener *listener;
    void *owner;
    json_t *queue; /* the requests; the first is under way */
    struct gang_store_helper helper;
    struct gang_watch *watch; /* of a copy of its socket; NULL while there is no helper */
    enum {
        IDLE,
        OPENING,
        ASKING
    } state;
    struct gang_timer *next, *silence;
    int64_t failing_since; /* or 0 */
};

static void stop_helper(struct gang_store_writer *writer)
{
    gang_watch_destroy(writer->watch);
    writer->watch = NULL;
    gang_store_helper_stop(&writer->helper);
}

static void rest(struct gang_store_writer *writer, int64_t pause_ms)
{
    writer->state = IDLE;
    gang_timer_stop(writer->silence);
    gang_timer_start(writer->next, pause_ms);
}

static void finish_request(struct gang_store_writer *writer, const char *refusal)
{
    json_auto_t *request = json_incref(json_array_get(writer->queue, 0));
    json_array_remove(writer->queue, 0);
    rest(writer, 0);
    if (gang_json_is(request, "put"))
        writer->listener->stored(writer->owner, basename(gang_json_text(request, "name")), refusal);
}

/* Each try has a new helper, since a library may hold on to a dead connection. What cannot be
 * removed now goes with the run. */
static void fail_request(struct gang_store_writer *writer, const char *reason, bool is_lasting)
{
    GANG_AUTO_FREE char *shown = gang_store_redact(writer->url);
    GANG_AUTO_FREE char *text = gang_format("the store %s: %s", shown, reason);
    stop_helper(writer);
    bool is_overdue = writer->failing_since && gang_now_ms() - writer->failing_since > OUTAGE_MS;
    if (is_lasting || is_overdue || !gang_json_is(json_array_get(writer->queue, 0), "put")) {
        finish_request(writer, text);
        return;
    }
    rest(writer, RETRY_MS);
    if (writer->failing_since)
        return;
    writer->failing_since = gang_now_ms();
    GANG_AUTO_FREE char *note = gang_format("trying for up to %s to write to %s",
                                            gang_duration_label(OUTAGE_MS).text, text);
    writer->listener->note(writer->owner, note);
}

static void take_answer(struct gang_store_writer *writer, const char *line)
{
    json_auto_t *answer = json_loads(line, 0, NULL);
    struct gang_error error;
    bool is_lasting = false;
    if (writer->state == IDLE)
        return;
    if (json_object_size(answer) == 0) {
        gang_timer_start(writer->silence, SILENCE_MS);
    } else if (gang_store_helper_read_answer(answer, &is_lasting, &error) < 0) {
        fail_request(writer, error.text, is_lasting);
    } else if (writer->state == OPENING) {
        rest(writer, 0);
    } else {
        writer->failing_since = 0;
        finish_request(writer, NULL);
    }
}

static void on_readable(void *owner, int events)
{
    struct gang_store_writer *writer = owner;
    struct gang_buffer *in = &writer->helper.stream.in;
    long got = gang_buffer_read(in, writer->helper.stream.fd, READ_SIZE);
    if (got < 0 && errno == EAGAIN)
        return;
    if (got <= 0 && writer->state == IDLE)
        stop_helper(writer);
    else if (got <= 0)
        fail_request(writer, "its helper has ended", false);
    for (const char *line; writer->watch && (line = gang_buffer_take_line(in, NULL));)
        take_answer(writer, line);
}

static void on_silence(void *owner)
{
    GANG_AUTO_FREE char *reason =
        gang_format("no answer in %s", gang_duration_label(SILENCE_MS).text);
    fail_request(owner, reason, false);
}

static int start_helper(struct gang_store_writer *writer, struct gang_error *error)
{
    if (gang_store_helper_start(&writer->helper, writer->url, error) < 0)
        return -1;
    int copy = fcntl(writer->helper.stream.fd, F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        return gang_fail_errno(error, "cannot start its helper");
    writer->watch = gang_watch_create(copy, on_readable, writer);
    gang_watch_set(writer->watch, UV_READABLE);
    return 0;
}

static void send_next(void *owner)
{
    struct gang_store_writer *writer = owner;
    struct gang_error error;
    if (writer->state != IDLE || json_array_size(writer->queue) == 0)
        return;
    gang_timer_start(writer->silence, SILENCE_MS);
    writer->state = writer->watch ? ASKING : OPENING;
    if (writer->watch)
        gang_json_stream_send(&writer->helper.stream,
                              json_incref(json_array_get(writer->queue, 0)));
    else if (start_helper(writer, &error) < 0)
        fail_request(writer, error.text, true);
}

static void enqueue(struct gang_store_writer *writer, json_t *request)
{
    json_array_append_new(writer->queue, request);
    if (json_array_size(writer->queue) == 1)
        gang_timer_start(writer->next, 0);
}

void gang_store_writer_put(struct gang_store_writer *writer, const char *digest, const char *file)
{
    GANG_AUTO_FREE char *name = gang_output_path(writer->run, digest);
    enqueue(writer, GANG_STORE_MESSAGE(put, .file = file, .name = name));
}

void gang_store_writer_remove(struct gang_store_writer *writer, const char *digest)
{
    GANG_AUTO_FREE char *name = gang_output_path(writer->run, digest);
    enqueue(writer, GANG_STORE_MESSAGE(remove, .name = name));
}

struct gang_store_writer *
gang_store_writer_create(const char *url, const char *run,
                         const struct gang_store_writer_listener *listener, void *owner)
{
    struct gang_store_writer *writer = gang_allocate(1, sizeof *writer);
    *writer = (struct gang_store_writer){.url = url,
                                         .run = run,
                                         .listener = listener,
                                         .owner = owner,
                                         .queue = json_array(),
                                         .helper = GANG_NO_STORE_HELPER,
                                         .next = gang_timer_create(send_next, writer),
                                         .silence = gang_timer_create(on_silence, writer)};
    return writer;
}

static void finish_removals(struct gang_store_writer *writer)
{
    struct gang_error ignored;
    struct gang_store_helper *helper = &writer->helper;
    if (writer->state != IDLE)
        stop_helper(writer);
    helper->stream.timeout_ms = LAST_ANSWER_MS;
    size_t i;
    json_t *request;
    json_array_foreach(writer->queue, i, request) {
        if (!gang_json_is(request, "remove"))
            continue;
        if (!helper->pid && (gang_store_helper_start(helper, writer->url, &ignored) < 0 ||
                             gang_store_helper_receive(helper, &ignored) < 0))
            return;
        if (gang_store_helper_ask(helper, json_incref(request), &ignored) < 0)
            return;
    }
}

void gang_store_writer_destroy(struct gang_store_writer *writer)
{
    if (!writer)
        return;
    if (!writer->failing_since)
        finish_removals(writer);
    stop_helper(writer);
    gang_timer_destroy(writer->next);
    gang_timer_destroy(writer->silence);
    json_decref(writer->queue);
    free(writer);
}
