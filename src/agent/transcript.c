#include "agent/transcript.h"

#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"

enum {
    HISTORY = 4 << 20, /* what may have been sent, and not have reached a lasting record */
    BACKLOG = 16 << 20,
};

/* The end of a stream. */
struct tail {
    struct gang_buffer bytes;
    int64_t start; /* how much of the stream came before: bytes of a log, or lines of metrics */
};

struct gang_transcript {
    char *task; /* NULL before the first */
    int attempt, generation;
    bool is_stopped;
    bool is_incomplete; /* its value was too large to keep */

    json_t *said;    /* the latest of each message that sets the task's state in the core */
    json_t *late;    /* those that have come since the summing up, or NULL */
    json_t *pending; /* requests with no answer yet, and reports that do no harm twice */
    json_t *agreed;  /* by key */
    struct tail log, metrics;
    struct gang_buffer result;
};

static void clear(struct gang_transcript *transcript)
{
    free(transcript->task);
    json_decref(transcript->said);
    json_decref(transcript->late);
    json_decref(transcript->pending);
    json_decref(transcript->agreed);
    gang_buffer_free(&transcript->log.bytes);
    gang_buffer_free(&transcript->metrics.bytes);
    gang_buffer_free(&transcript->result);
}

static void begin(struct gang_transcript *transcript)
{
    *transcript = (struct gang_transcript){
        .said = json_array(), .pending = json_array(), .agreed = json_object()};
}

struct gang_transcript *gang_transcript_create(void)
{
    struct gang_transcript *transcript = gang_allocate(1, sizeof *transcript);
    begin(transcript);
    return transcript;
}

void gang_transcript_destroy(struct gang_transcript *transcript)
{
    if (transcript)
        clear(transcript);
    free(transcript);
}

/* Removes the first message of one of these types, and gives it; or gives NULL. */
static json_t *take_out(json_t *messages, const char *types)
{
    for (size_t i = 0; i < json_array_size(messages); i++) {
        json_t *message = json_array_get(messages, i);
        if (gang_text_is_among(gang_json_text(message, "type"), types)) {
            json_incref(message);
            json_array_remove(messages, i);
            return message;
        }
    }
    return NULL;
}

static void remove_all(json_t *messages, const char *types)
{
    for (json_t *message; (message = take_out(messages, types));)
        json_decref(message);
}

static void note_members(struct gang_transcript *transcript, int generation)
{
    transcript->generation = generation;
    remove_all(transcript->said, "join leave blame stalled waiting");
    for (size_t i = 0; i < json_array_size(transcript->said); i++)
        json_object_del(json_array_get(transcript->said, i), "steps_aside");
}

static void note_agreed(struct gang_transcript *transcript,
                        const struct gang_message_agreed *answer)
{
    /* The coordinator answers in order. */
    json_auto_t *request = take_out(transcript->pending, "agree");
    if (request && answer->value && !json_is_false(answer->value))
        json_object_set(transcript->agreed, gang_json_text(request, "key"), answer->value);
}

void gang_transcript_note_order(struct gang_transcript *transcript,
                                const struct gang_message *order)
{
    switch (order->type) {
    case GANG_MESSAGE_START:
        clear(transcript);
        begin(transcript);
        transcript->task = gang_format("%s", order->start.task);
        transcript->attempt = order->start.attempt;
        break;
    case GANG_MESSAGE_STOP:
        transcript->is_stopped = true;
        break;
    case GANG_MESSAGE_MEMBERS:
        note_members(transcript, order->members.generation);
        break;
    case GANG_MESSAGE_LEFT:
        if (order->left.generation == 0) /* its request to join is refused */
            remove_all(transcript->said, "join");
        break;
    case GANG_MESSAGE_AGREED:
        note_agreed(transcript, &order->agreed);
        break;
    case GANG_MESSAGE_PAYLOAD:
        json_decref(take_out(transcript->pending, "fetch"));
        break;
    default:
        break;
    }
}

static void note_said(struct gang_transcript *transcript, const json_t *head, const char *type)
{
    json_auto_t *earlier = take_out(transcript->said, type);
    json_t *message = json_deep_copy(head);
    if (gang_json_flag(earlier, "is_rigid")) /* that holds for good */
        json_object_set(message, "is_rigid", json_true());
    json_array_append_new(transcript->said, message);
    if (transcript->late)
        json_array_append(transcript->late, message);
}

static void drop_bytes(struct tail *tail, size_t count)
{
    gang_buffer_consume(&tail->bytes, count);
    tail->start += (int64_t)count;
}

static void drop_line(struct tail *tail)
{
    gang_buffer_take_line(&tail->bytes, NULL);
    tail->start++;
}

static void forget_old(struct gang_transcript *transcript)
{
    if (transcript->log.bytes.size > HISTORY)
        drop_bytes(&transcript->log, transcript->log.bytes.size - HISTORY);
    while (transcript->metrics.bytes.size > HISTORY)
        drop_line(&transcript->metrics);
    if (transcript->result.size > BACKLOG) {
        gang_buffer_free(&transcript->result);
        transcript->is_incomplete = true;
    }
}

void gang_transcript_note_report(struct gang_transcript *transcript, const struct gang_frame *frame,
                                 bool may_be_unheard)
{
    const char *type = gang_json_text(frame->head, "type");
    if (gang_text_is(type, "output")) {
        gang_buffer_append(&transcript->log.bytes, frame->data, frame->size);
    } else if (gang_text_is(type, "metrics")) {
        gang_json_append(&transcript->metrics.bytes, frame->head);
        gang_buffer_append(&transcript->metrics.bytes, "\n", 1);
    } else if (gang_text_is(type, "result") && !transcript->is_incomplete) {
        gang_buffer_append(&transcript->result, frame->data, frame->size);
    } else if (gang_text_is_among(type,
                                  "started standing join leave blame stalled waiting exited")) {
        note_said(transcript, frame->head, type);
    } else if (gang_text_is_among(type, "agree fetch")) {
        json_array_append(transcript->pending, frame->head);
    } else if (gang_text_is_among(type, "outcome unsaved unfit")) {
        remove_all(transcript->pending, type);
        json_array_append(transcript->pending, frame->head);
    }
    if (!may_be_unheard)
        forget_old(transcript);
}

bool gang_transcript_is_full(const struct gang_transcript *transcript)
{
    return transcript->log.bytes.size + transcript->metrics.bytes.size > BACKLOG ||
           transcript->result.size > BACKLOG;
}

json_t *gang_transcript_sum_up(struct gang_transcript *transcript)
{
    json_decref(transcript->late);
    transcript->late = json_array();
    json_auto_t *said = json_deep_copy(transcript->said);
    json_auto_t *agreed = json_copy(transcript->agreed);
    return GANG_MESSAGE(orphan, .task = transcript->task, .attempt = transcript->attempt,
                        .generation = transcript->generation, .is_stopped = transcript->is_stopped,
                        .is_incomplete = transcript->is_incomplete, .said = said, .agreed = agreed);
}

struct sender {
    void (*send)(void *owner, const struct gang_frame *frame);
    void *owner;
};

static void send_bytes(struct sender sender, const json_t *head, const char *bytes, size_t size)
{
    for (size_t done = 0; done < size; done += GANG_CHUNK) {
        const struct gang_frame frame = {json_deep_copy(head), bytes + done,
                                         GANG_MIN(size - done, (size_t)GANG_CHUNK)};
        sender.send(sender.owner, &frame);
    }
}

/* If the log no longer reaches back to the coordinator's, a line stands for the gap. */
static void mark_gap(struct tail *log, int64_t known)
{
    struct gang_buffer whole = {0};
    gang_buffer_print(&whole,
                      "\ne|gangline: about %s of the output was lost with the coordinator\n",
                      gang_size_label(log->start - known).text);
    gang_buffer_take_line(&log->bytes, NULL); /* which may lack its start */
    gang_buffer_append(&whole, log->bytes.data, log->bytes.size);
    gang_buffer_free(&log->bytes);
    *log = (struct tail){whole, known};
}

static void replay_log(struct tail *log, int64_t known, struct sender sender)
{
    if (known < log->start)
        mark_gap(log, known);
    size_t skipped = GANG_MIN((size_t)(known - log->start), log->bytes.size);
    log->start = known - (int64_t)skipped;
    json_auto_t *head = GANG_MESSAGE(output);
    if (skipped < log->bytes.size)
        send_bytes(sender, head, log->bytes.data + skipped, log->bytes.size - skipped);
}

static void replay_metrics(struct tail *metrics, int64_t known, struct sender sender)
{
    while (metrics->start < known && metrics->bytes.size)
        drop_line(metrics);
    metrics->start = known;
    for (size_t at = 0, length; at < metrics->bytes.size; at += length + 1) {
        const char *line = metrics->bytes.data + at;
        length = (size_t)((const char *)memchr(line, '\n', metrics->bytes.size - at) - line);
        sender.send(sender.owner, &(struct gang_frame){json_loadb(line, length, 0, NULL)});
    }
}

static void replay_messages(const json_t *messages, struct sender sender)
{
    for (size_t i = 0; i < json_array_size(messages); i++)
        sender.send(sender.owner, &(struct gang_frame){json_incref(json_array_get(messages, i))});
}

void gang_transcript_replay(struct gang_transcript *transcript,
                            const struct gang_message_adopted *adopted,
                            void (*send)(void *owner, const struct gang_frame *frame), void *owner)
{
    const struct sender sender = {send, owner};
    json_auto_t *late = transcript->late;
    transcript->late = NULL;
    if (!adopted->task)
        return;
    json_auto_t *result = GANG_MESSAGE(result);
    replay_log(&transcript->log, adopted->log_bytes, sender);
    replay_metrics(&transcript->metrics, adopted->metrics, sender);
    send_bytes(sender, result, transcript->result.data, transcript->result.size);
    replay_messages(transcript->pending, sender);
    replay_messages(late, sender);
}
