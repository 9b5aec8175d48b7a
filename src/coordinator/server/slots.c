#include "coordinator/server/slots.h"

#include "base/memory.h"
#include "base/text.h"
#include "journal/folder.h"
#include "journal/record.h"

struct task_file {
    char *path; /* NULL between tasks */
    int fd;
};

struct slot {
    struct gang_slots *slots;
    int id;
    bool expected;
    char *token; /* tells an agent that redials from a second one in the same slot */
    struct gang_reliable_channel *connection;
    struct task_file log, result;
    struct gang_store_session *outputs; /* of its latest task */
};

struct gang_slots {
    struct gang_slots_setup setup;
    struct slot **by_id;
    size_t count;
};

static struct slot *find_slot(const struct gang_slots *slots, int id)
{
    struct slot *slot = id >= 0 && (size_t)id < slots->count ? slots->by_id[id] : NULL;
    return slot && slot->expected ? slot : NULL;
}

static void aim_file(struct task_file *file, char *path)
{
    free(file->path);
    gang_close_at(&file->fd);
    file->path = path;
}

static void store(const struct slot *slot, struct task_file *file, const struct gang_frame *frame)
{
    struct gang_error error;
    if (!file->path ||
        gang_record_append(file->path, &file->fd, frame->data, frame->size, &error) == 0)
        return;
    aim_file(file, NULL);
    slot->slots->setup.listener->fault(slot->slots->setup.owner, slot->id, error.text);
}

/* A chunk that is empty marks the end. */
static void send_payload(const struct slot *slot, const struct gang_message_fetch *request)
{
    GANG_AUTO_FREE char *chunk = gang_must(malloc(GANG_CHUNK));
    size_t wanted = GANG_MIN((size_t)request->size, (size_t)GANG_CHUNK);
    ssize_t size = pread(slot->slots->setup.payload, chunk, wanted, (off_t)request->offset);
    gang_reliable_channel_send(slot->connection, GANG_MESSAGE(payload), chunk,
                               (size_t)GANG_MAX(size, 0));
}

static void serve_outputs(const struct slot *slot, const struct gang_message *message,
                          const struct gang_frame *frame)
{
    if (slot->outputs)
        gang_store_serve(slot->outputs, message, frame);
}

static void on_lost(void *owner, const char *reason)
{
    const struct slot *slot = owner;
    const struct gang_slots_setup *setup = &slot->slots->setup;
    gang_slots_forget(slot->slots, slot->id);
    setup->listener->lost(setup->owner, slot->id, reason);
}

static void on_message(void *owner, const struct gang_frame *frame)
{
    struct slot *slot = owner;
    const struct gang_slots_setup *setup = &slot->slots->setup;
    struct gang_message message;
    struct gang_error error;
    if (gang_message_decode(frame->head, &message, &error) < 0) {
        on_lost(slot, error.text);
        return;
    }
    switch (message.type) {
    case GANG_MESSAGE_OUTPUT:
        store(slot, &slot->log, frame);
        setup->listener->logged(setup->owner);
        break;
    case GANG_MESSAGE_RESULT:
        store(slot, &slot->result, frame);
        break;
    case GANG_MESSAGE_FETCH:
        send_payload(slot, &message.fetch);
        break;
    case GANG_MESSAGE_OUTPUTS:
        setup->listener->message(setup->owner, slot->id, &message); /* for the journal */
        serve_outputs(slot, &message, frame);
        break;
    case GANG_MESSAGE_OFFER:
    case GANG_MESSAGE_CONTENT:
    case GANG_MESSAGE_UNSAVED:
    case GANG_MESSAGE_RECALL:
    case GANG_MESSAGE_RETRIEVE:
        serve_outputs(slot, &message, frame);
        break;
    default:
        setup->listener->message(setup->owner, slot->id, &message);
    }
}

struct gang_slots *gang_slots_create(const struct gang_slots_setup *setup)
{
    struct gang_slots *slots = gang_allocate(1, sizeof *slots);
    slots->setup = *setup;
    return slots;
}

void gang_slots_destroy(struct gang_slots *slots)
{
    if (!slots)
        return;
    for (size_t id = 0; id < slots->count; id++) {
        gang_slots_forget(slots, (int)id);
        free(slots->by_id[id]);
    }
    free(slots->by_id);
    free(slots);
}

void gang_slots_expect(struct gang_slots *slots, int id)
{
    for (; slots->count <= (size_t)id; slots->count++)
        slots->by_id = gang_grow(slots->by_id, slots->count, sizeof *slots->by_id);
    struct slot *slot = slots->by_id[id] = gang_allocate(1, sizeof *slot);
    *slot =
        (struct slot){.slots = slots, .id = id, .expected = true, .log.fd = -1, .result.fd = -1};
}

static void open_connection(struct slot *slot)
{
    static const struct gang_reliable_channel_handler handler = {.message = on_message,
                                                                 .lost = on_lost};
    const struct gang_slots_setup *setup = &slot->slots->setup;
    slot->connection = gang_reliable_channel_create(setup->lost_ms, setup->redials, &handler, slot);
}

void gang_slots_expect_orphan(struct gang_slots *slots, int id)
{
    gang_slots_expect(slots, id);
    open_connection(slots->by_id[id]);
}

void gang_slots_forget(struct gang_slots *slots, int id)
{
    struct slot *slot = find_slot(slots, id);
    if (!slot)
        return;
    slot->expected = false;
    gang_store_close(slot->outputs);
    slot->outputs = NULL;
    gang_reliable_channel_destroy(slot->connection);
    free(slot->token);
    aim_file(&slot->log, NULL);
    aim_file(&slot->result, NULL);
}

void gang_slots_admit(struct gang_slots *slots, struct gang_channel *channel,
                      const struct gang_message_agent *introduction)
{
    struct slot *slot = find_slot(slots, introduction->slot);
    const char *token = introduction->token;
    if (!slot || (slot->token && !gang_text_is(slot->token, token))) {
        /* It is late, or a double. The port drops it if it does not go by itself. */
        gang_channel_send(channel, GANG_MESSAGE(release), NULL, 0);
        return;
    }
    if (!slot->token)
        gang_set_text(&slot->token, token);
    if (!slot->connection)
        open_connection(slot);
    gang_reliable_channel_attach(slot->connection, channel);
}

static void begin_task(struct slot *slot, const char *task, int attempt)
{
    const struct gang_slots_setup *setup = &slot->slots->setup;
    aim_file(&slot->log, gang_log_path(setup->folder, task, attempt));
    aim_file(&slot->result, gang_result_path(setup->folder, task, attempt));
    gang_store_close(slot->outputs);
    slot->outputs = gang_store_open(setup->store, slot->id, task, slot->connection);
}

void gang_slots_send(struct gang_slots *slots, int id, json_t *head)
{
    struct slot *slot = find_slot(slots, id);
    if (!slot || !slot->connection) {
        json_decref(head);
        return;
    }
    struct gang_message order;
    struct gang_error ignored; /* the agent will say what is wrong with it */
    gang_message_decode(head, &order, &ignored);
    if (order.type == GANG_MESSAGE_START)
        begin_task(slot, order.start.task, order.start.attempt);
    else if (order.type == GANG_MESSAGE_ADOPTED && order.adopted.task)
        begin_task(slot, order.adopted.task, order.adopted.attempt);
    gang_reliable_channel_send(slot->connection, head, NULL, 0);
}
