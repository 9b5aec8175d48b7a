#include "agent/task_server.h"

#include "base/loop.h"
#include "base/memory.h"
#include "base/socket.h"
#include "host/process_tree.h"

#include <string.h>

/* A process's sockets close just before it is reaped. Its exit says more than their closing does,
 * so give that the time to be reported first. */
enum {
    FAREWELL_MS = 100
};

struct gang_task_server {
    struct gang_reliable_channel *connection;
    json_t *welcome;
    struct gang_label endpoint;
    struct gang_watch *listener;
    struct gang_channel **callers;
    size_t count;
    struct gang_channel **listeners; /* those of them that are process sets */
    size_t listener_count;
    uint64_t messages;
    struct gang_channel *member;  /* the caller that is this task's rank in the collectives */
    struct gang_channel *fetcher; /* the caller that waits for a chunk of the payload */
    struct gang_timer *farewell;
    bool farewell_due;
    void (*emptied)(void *owner);
    void *owner;
};

static void say_farewell(void *owner)
{
    struct gang_task_server *task_server = owner;
    if (task_server->farewell_due)
        gang_reliable_channel_send(task_server->connection,
                                   GANG_MESSAGE(leave, .reason = "has ended"), NULL, 0);
    task_server->farewell_due = false;
}

void gang_task_server_resume(struct gang_task_server *task_server)
{
    for (size_t i = 0; i < task_server->count; i++)
        gang_channel_pause(task_server->callers[i],
                           gang_reliable_channel_is_full(task_server->connection));
}

static void refuse(struct gang_channel *caller, const char *text)
{
    gang_channel_send(caller, GANG_MESSAGE(refused, .text = text), NULL, 0);
}

static bool admit_member(struct gang_task_server *task_server, struct gang_channel *caller)
{
    if (task_server->member && task_server->member != caller) {
        refuse(caller, "another process of this task has already joined, and a task is one rank");
        return false;
    }
    say_farewell(task_server);
    task_server->member = caller;
    return true;
}

/* Passes a task's message on to the coordinator as it is. */
static void relay(struct gang_task_server *task_server, const struct gang_frame *frame)
{
    gang_reliable_channel_send(task_server->connection, json_incref(frame->head), frame->data,
                               frame->size);
}

static void serve(struct gang_task_server *task_server, struct gang_channel *caller,
                  struct gang_message *message, const struct gang_frame *frame)
{
    switch (message->type) {
    case GANG_MESSAGE_METRICS:
    case GANG_MESSAGE_OUTCOME:
    case GANG_MESSAGE_RESULT:
    case GANG_MESSAGE_CONNECTED:
    case GANG_MESSAGE_WAITING:
    case GANG_MESSAGE_WHO:
    case GANG_MESSAGE_STANDING:
        relay(task_server, frame);
        break;
    case GANG_MESSAGE_FETCH:
        task_server->fetcher = caller;
        relay(task_server, frame);
        break;
    case GANG_MESSAGE_AGREE:
        message->agree.caller = (intptr_t)caller;
        gang_reliable_channel_send(task_server->connection,
                                   gang_message_encode_agree(message->agree), NULL, 0);
        break;
    case GANG_MESSAGE_JOIN:
        if (admit_member(task_server, caller))
            relay(task_server, frame);
        break;
    case GANG_MESSAGE_LEAVE:
        if (task_server->member != caller)
            break;
        task_server->member = NULL;
        relay(task_server, frame);
        break;
    case GANG_MESSAGE_BLAME:
    case GANG_MESSAGE_STALLED:
        relay(task_server, frame);
        /* The caller waits for this, so that its message goes out before the news of its exit. */
        gang_channel_send(caller, GANG_MESSAGE(noted), NULL, 0);
        break;
    case GANG_MESSAGE_LISTEN:
        task_server->listeners = gang_grow(task_server->listeners, task_server->listener_count,
                                           sizeof *task_server->listeners);
        task_server->listeners[task_server->listener_count++] = caller;
        break;
    default:
        refuse(caller, "a task may not send that message");
    }
}

static void on_message(void *owner, struct gang_channel *caller, const struct gang_frame *frame)
{
    struct gang_task_server *task_server = owner;
    struct gang_message message;
    struct gang_error error;
    task_server->messages++;
    if (gang_message_decode(frame->head, &message, &error) < 0)
        refuse(caller, error.text);
    else
        serve(task_server, caller, &message, frame);
    if (gang_reliable_channel_is_full(task_server->connection))
        gang_channel_pause(caller, true);
}

static void on_closed(void *owner, struct gang_channel *caller, const char *reason)
{
    struct gang_task_server *task_server = owner;
    for (size_t i = 0; i < task_server->count; i++)
        if (task_server->callers[i] == caller)
            task_server->callers[i] = task_server->callers[--task_server->count];
    for (size_t i = 0; i < task_server->listener_count; i++)
        if (task_server->listeners[i] == caller)
            task_server->listeners[i] = task_server->listeners[--task_server->listener_count];
    if (task_server->fetcher == caller)
        task_server->fetcher = NULL;
    if (task_server->member == caller) {
        task_server->member = NULL;
        task_server->farewell_due = true;
        gang_timer_start(task_server->farewell, FAREWELL_MS);
    }
    if (task_server->count == 0)
        task_server->emptied(task_server->owner);
}

/* The coordinator then ends the slot, and says why. */
static void give_up(struct gang_task_server *task_server)
{
    GANG_AUTO_FREE char *text =
        gang_format("it cannot take a call from its task: %s", strerror(errno));
    gang_reliable_channel_send(task_server->connection, GANG_MESSAGE(unfit, .text = text), NULL, 0);
    gang_watch_set(task_server->listener, 0);
}

static void on_caller(void *owner, int events)
{
    static const struct gang_channel_handler handler = {.message = on_message, .closed = on_closed};
    struct gang_task_server *task_server = owner;
    GANG_AUTO_CLOSE int fd = gang_socket_accept(gang_watch_fd(task_server->listener));
    struct ucred peer;
    if (fd >= 0)
        errno = 0;
    if (fd < 0 || getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0 ||
        !gang_tree_holds(peer.pid)) {
        if (gang_socket_is_exhausted(errno))
            give_up(task_server);
        return;
    }
    struct gang_channel *caller = gang_channel_adopt(gang_take_fd(&fd), &handler, task_server);
    task_server->callers =
        gang_grow(task_server->callers, task_server->count, sizeof *task_server->callers);
    task_server->callers[task_server->count++] = caller;
    gang_channel_send(caller, json_incref(task_server->welcome), NULL, 0);
}

static struct gang_channel *addressee(const struct gang_task_server *task_server,
                                      const struct gang_message *message)
{
    if (message->type == GANG_MESSAGE_PAYLOAD)
        return task_server->fetcher;
    if (message->type != GANG_MESSAGE_AGREED)
        return task_server->member;
    for (size_t i = 0; i < task_server->count; i++)
        if ((intptr_t)task_server->callers[i] == message->agreed.caller)
            return task_server->callers[i];
    return NULL;
}

void gang_task_server_deliver(struct gang_task_server *task_server,
                              const struct gang_message *message, const struct gang_frame *frame)
{
    if (message->type == GANG_MESSAGE_LEFT)
        for (size_t i = 0; i < task_server->listener_count; i++)
            gang_channel_send(task_server->listeners[i], json_incref(frame->head), NULL, 0);
    struct gang_channel *caller = addressee(task_server, message);
    if (caller)
        gang_channel_send(caller, json_incref(frame->head), frame->data, frame->size);
}

struct gang_task_server *gang_task_server_create(struct gang_reliable_channel *connection,
                                                 const struct gang_message_membership *membership,
                                                 const struct gang_key *secret,
                                                 void (*emptied)(void *owner), void *owner,
                                                 struct gang_error *error)
{
    struct gang_label endpoint;
    int fd = gang_socket_listen_local(&endpoint, error);
    if (fd < 0)
        return NULL;
    struct gang_task_server *task_server = gang_allocate(1, sizeof *task_server);
    *task_server =
        (struct gang_task_server){.connection = connection,
                                  .endpoint = endpoint,
                                  .listener = gang_watch_create(fd, on_caller, task_server),
                                  .farewell = gang_timer_create(say_farewell, task_server),
                                  .emptied = emptied,
                                  .owner = owner};
    struct gang_key key = gang_key_derive(secret, "collectives", sizeof "collectives");
    task_server->welcome =
        GANG_MESSAGE(welcome, .key = gang_key_format(&key).hex, .membership = *membership);
    gang_watch_set(task_server->listener, UV_READABLE);
    return task_server;
}

void gang_task_server_destroy(struct gang_task_server *task_server)
{
    if (!task_server)
        return;
    for (size_t i = 0; i < task_server->count; i++)
        gang_channel_close(task_server->callers[i]);
    free(task_server->callers);
    free(task_server->listeners);
    gang_watch_destroy(task_server->listener);
    gang_timer_destroy(task_server->farewell);
    json_decref(task_server->welcome);
    free(task_server);
}

const char *gang_task_server_endpoint(const struct gang_task_server *task_server)
{
    return task_server->endpoint.text;
}

bool gang_task_server_is_empty(const struct gang_task_server *task_server)
{
    return task_server->count == 0;
}

uint64_t gang_task_server_messages(const struct gang_task_server *task_server)
{
    return task_server->messages;
}
