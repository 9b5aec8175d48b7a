#include "agent/task_server.h"

#include "base/json.h"
#include "base/loop.h"
#include "base/memory.h"
#include "base/socket.h"
#include "host/tree.h"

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
                                   json_pack("{ss ss}", "type", "leave", "reason", "has ended"),
                                   NULL, 0);
    task_server->farewell_due = false;
}

void gang_task_server_resume(struct gang_task_server *task_server)
{
    for (size_t i = 0; i < task_server->count; i++)
        gang_channel_pause(task_server->callers[i],
                           gang_reliable_channel_is_full(task_server->connection));
}

static bool admit_member(struct gang_task_server *task_server, struct gang_channel *caller)
{
    if (task_server->member && task_server->member != caller) {
        gang_channel_send(caller,
                          json_pack("{ss ss}", "type", "refused", "text",
                                    "another process of this task has already joined, and a task "
                                    "is one rank"),
                          NULL, 0);
        return false;
    }
    say_farewell(task_server);
    task_server->member = caller;
    return true;
}

static void on_message(void *owner, struct gang_channel *caller, const struct gang_frame *message)
{
    static const char *const relayed[] = {"metrics",   "result",  "fetch", "join",
                                          "waiting",   "who",     "blame", "leave",
                                          "connected", "outcome", "agree"};
    struct gang_task_server *task_server = owner;
    json_t *head = message->head;
    task_server->messages++;
    if (gang_json_is(head, "join") && !admit_member(task_server, caller))
        return;
    if (gang_json_is(head, "listen")) {
        task_server->listeners = gang_grow(task_server->listeners, task_server->listener_count,
                                           sizeof *task_server->listeners);
        task_server->listeners[task_server->listener_count++] = caller;
    }
    if (gang_json_is(head, "fetch"))
        task_server->fetcher = caller;
    if (gang_json_is(head, "agree")) /* several may ask at once, so the answer says whose it is */
        json_object_set_new(head, "caller", json_integer((json_int_t)(intptr_t)caller));
    if (gang_json_is(head, "leave")) {
        if (task_server->member != caller)
            return;
        task_server->member = NULL;
    }
    for (size_t i = 0; i < GANG_COUNT(relayed); i++)
        if (gang_json_is(head, relayed[i]))
            gang_reliable_channel_send(task_server->connection, json_incref(head), message->data,
                                       message->size);
    /* The caller waits for this, so that its blame goes out before the news of its exit. */
    if (gang_json_is(head, "blame"))
        gang_channel_send(caller, json_pack("{ss}", "type", "noted"), NULL, 0);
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
    json_t *text = json_sprintf("it cannot take a call from its task: %s", strerror(errno));
    gang_reliable_channel_send(task_server->connection,
                               json_pack("{ss so}", "type", "unfit", "text", text), NULL, 0);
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
                                      const json_t *head)
{
    if (!gang_json_is(head, "agreed"))
        return gang_json_is(head, "payload") ? task_server->fetcher : task_server->member;
    for (size_t i = 0; i < task_server->count; i++)
        if ((intptr_t)task_server->callers[i] == gang_json_integer(head, "caller"))
            return task_server->callers[i];
    return NULL;
}

void gang_task_server_deliver(struct gang_task_server *task_server,
                              const struct gang_frame *message)
{
    for (size_t i = 0; gang_json_is(message->head, "left") && i < task_server->listener_count; i++)
        gang_channel_send(task_server->listeners[i], json_incref(message->head), NULL, 0);
    struct gang_channel *caller = addressee(task_server, message->head);
    if (caller)
        gang_channel_send(caller, json_incref(message->head), message->data, message->size);
}

struct gang_task_server *gang_task_server_create(struct gang_reliable_channel *connection,
                                                 const json_t *welcome,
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
                                  .welcome = json_deep_copy(welcome),
                                  .endpoint = endpoint,
                                  .listener = gang_watch_create(fd, on_caller, task_server),
                                  .farewell = gang_timer_create(say_farewell, task_server),
                                  .emptied = emptied,
                                  .owner = owner};
    struct gang_key key = gang_key_derive(secret, "collectives", sizeof "collectives");
    json_object_set_new(task_server->welcome, "key", json_string(gang_key_format(&key).hex));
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
