/* The Kubernetes engine as the coordinator sees it. It cannot make a pod: the client has made a Job
 * for each role, and Kubernetes keeps that filled. So pods call in, and a slot is one of them.
 *
 *     from a task pod    list (pod), fetch (artifact, offset), join (pod, role, index), leaving,
 * ended to it           artifacts, chunk, slot (arguments, secret), stop, leave from a watcher
 * watch, kill, trouble (as in engine/kubernetes/client/diagnose.h) to it           look: a pod is
 * missing, and only a client can find out why */
#include "engine/kubernetes/pod/programs.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/loop.h"
#include "base/memory.h"
#include "base/text.h"
#include "engine/kubernetes/layout.h"
#include "wire/reliable_channel.h"

#include <fcntl.h>

enum {
    FIRST_LOOK_MS = 2000,
    LOOK_MS = 1000,
    INQUEST_LOOKS = 5, /* for a watcher to say why a pod has vanished */
    CHUNK = 256 << 10,
    MOST_WATCHERS = 32,
    /* A pod that is ended for its own fault, as by a probe, looks like one that is evicted. */
    SHORT_STAY_MS = 10 * 60 * 1000,
    FREE_SHORT_STAYS = 4, /* in a row */
};

/* The place of one index of one Job. */
struct replica {
    struct provider *provider;
    struct gang_reliable_channel *connection; /* NULL while it has no pod */
    char *pod;
    int slot; /* or -1 */
    bool is_leaving, was_stopped;
    int64_t arrival;
    int short_stays;
    int inquest; /* the looks that are left, after its pod has vanished */
};

struct provider {
    struct gang_engine base;
    const json_t *plan;
    struct gang_key secret;
    const struct gang_job *job;
    struct gang_port *port;
    struct replica *replicas; /* in the order of the core's seats */
    int count;
    json_t *requests; /* the orders of the slots that wait for a pod, by id */
    json_t *news;     /* the slots that have ended, for the listener */
    json_t *callers;  /* by the name of each pod that has called, whether it has joined */
    json_t *told;     /* the troubles that were noted */
    struct gang_channel *watchers[MOST_WATCHERS];
    struct gang_timer *settler, *looker;
    struct gang_error failure;
    bool has_looked;
    bool has_begun; /* so a pod that cannot start is the start time-out's to judge */
};

static void add_news(struct provider *provider, int slot, const char *reason, bool preempted)
{
    json_array_append_new(provider->news,
                          json_pack("{si so sb}", "slot", slot, "reason", gang_json_string(reason),
                                    "preempted", preempted));
    gang_timer_start(provider->settler, 0);
}

static void end_slot(struct replica *replica, const char *reason)
{
    if (replica->slot >= 0 && replica->is_leaving) {
        replica->short_stays =
            gang_now_ms() - replica->arrival < SHORT_STAY_MS ? replica->short_stays + 1 : 0;
        bool is_free = replica->short_stays <= FREE_SHORT_STAYS;
        GANG_AUTO_FREE char *text = gang_format(
            "its pod %s was deleted or evicted%s", replica->pod,
            is_free
                ? ""
                : " within minutes, like those before it; check its probes and its storage limits");
        add_news(replica->provider, replica->slot, text, is_free);
    } else if (replica->slot >= 0) {
        add_news(replica->provider, replica->slot, reason, false);
    }
    replica->slot = -1;
    replica->inquest = 0;
}

static void end_unexplained(struct replica *replica)
{
    GANG_AUTO_FREE char *reason =
        gang_format("its pod %s ended without a word, as one that is OOMKilled does", replica->pod);
    end_slot(replica, reason);
}

static bool is_free(const struct replica *replica)
{
    return replica->connection && replica->slot < 0 && !replica->is_leaving;
}

/* In a gang, the pod of index i runs the task of index i. A sweep's are all alike. */
static struct replica *find_replica(const struct provider *provider, int slot)
{
    for (int i = 0; i < (provider->job->sweep ? provider->count : 1); i++)
        if (is_free(&provider->replicas[(slot + i) % provider->count]))
            return &provider->replicas[(slot + i) % provider->count];
    return NULL;
}

static void settle(void *owner)
{
    struct provider *provider = owner;
    if (!provider->port) {
        provider->base.listener->broke(provider->base.owner, provider->failure.text);
        return;
    }
    json_auto_t *news = provider->news;
    provider->news = json_array();
    size_t i;
    json_t *item;
    json_array_foreach(news, i, item)
        provider->base.listener->ended(provider->base.owner, gang_json_int_or(item, "slot", -1),
                                       gang_json_text(item, "reason"),
                                       gang_json_flag(item, "preempted"));
    const char *key;
    void *next;
    json_object_foreach_safe(provider->requests, next, key, item)
    {
        struct replica *replica = find_replica(provider, gang_json_int_or(item, "slot", 0));
        if (!replica)
            continue;
        replica->slot = gang_json_int_or(item, "slot", 0);
        replica->was_stopped = false;
        gang_reliable_channel_send(replica->connection, json_incref(item), NULL, 0);
        json_object_del(provider->requests, key);
        provider->has_begun = provider->has_begun || provider->job->sweep ||
                              json_object_size(provider->requests) == 0;
    }
}

static void look(void *owner)
{
    struct provider *provider = owner;
    bool is_urgent = false;
    provider->has_looked = true;
    for (struct replica *replica = provider->replicas;
         replica < provider->replicas + provider->count; replica++) {
        if (!replica->inquest)
            continue;
        if (--replica->inquest == 0)
            end_unexplained(replica);
        is_urgent = is_urgent || replica->inquest;
    }
    for (size_t i = 0; (is_urgent || json_object_size(provider->requests)) && i < MOST_WATCHERS;
         i++)
        if (provider->watchers[i])
            gang_channel_send(provider->watchers[i],
                              json_pack("{ss sb}", "type", "look", "is_urgent", is_urgent), NULL,
                              0);
    gang_timer_start(provider->looker, LOOK_MS);
}

static void on_pod_init(void *owner, const struct gang_frame *message)
{
    struct replica *replica = owner;
    const char *reason = gang_json_text(message->head, "reason");
    replica->is_leaving = replica->is_leaving || gang_json_is(message->head, "leaving");
    if (!gang_json_is(message->head, "ended"))
        return;
    end_slot(replica, replica->was_stopped ? "" : reason);
    if (!*reason && !replica->was_stopped && !replica->is_leaving) {
        replica->is_leaving = true;
        gang_reliable_channel_send(replica->connection, json_pack("{ss}", "type", "leave"), NULL,
                                   0);
    }
}

static void on_pod_init_lost(void *owner, const char *reason)
{
    struct replica *replica = owner;
    gang_reliable_channel_destroy(replica->connection);
    replica->connection = NULL;
    if (replica->is_leaving || replica->slot < 0 || gang_text_starts(reason, "nothing was heard"))
        end_slot(replica, reason);
    else
        replica->inquest = INQUEST_LOOKS;
}

static void admit(struct provider *provider, struct gang_channel *channel, const json_t *pod_init)
{
    static const struct gang_reliable_channel_handler handler = {.message = on_pod_init,
                                                                 .lost = on_pod_init_lost};
    int role = gang_job_find_role(provider->job, gang_json_text(pod_init, "role")),
        index = gang_json_int_or(pod_init, "index", -1);
    if (role < 0 || index < 0 || index >= provider->job->roles[role].replicas) {
        gang_channel_close(channel);
        return;
    }
    while (role-- > 0)
        index += provider->job->roles[role].replicas;
    struct replica *replica = &provider->replicas[index];
    replica->is_leaving =
        replica->is_leaving || replica->connection; /* it has been replaced behind its back */
    if (replica->pod)
        end_unexplained(replica);
    gang_reliable_channel_destroy(replica->connection);
    replica->connection =
        gang_reliable_channel_create(provider->job->timeouts.lost, false, &handler, replica);
    replica->is_leaving = false;
    replica->arrival = gang_now_ms();
    gang_set_text(&replica->pod, gang_json_text(pod_init, "pod"));
    json_object_set(provider->callers, replica->pod, json_true());
    gang_reliable_channel_attach(replica->connection, channel);
    gang_timer_start(provider->settler, 0);
}

static void send_chunk(const struct provider *provider, struct gang_channel *channel,
                       const json_t *request)
{
    static char chunk[CHUNK];
    const json_t *artifact = json_array_get(json_object_get(provider->plan, "artifacts"),
                                            (size_t)gang_json_integer(request, "artifact"));
    GANG_AUTO_CLOSE int fd = open(gang_json_text(artifact, "file"), O_RDONLY | O_CLOEXEC);
    ssize_t size = pread(fd, chunk, sizeof chunk, gang_json_integer(request, "offset"));
    gang_channel_send(channel, json_pack("{ss}", "type", "chunk"), chunk,
                      (size_t)GANG_MAX(size, 0));
}

/* The watcher sees every pod, and only we know which of them matter. */
static void heed(struct provider *provider, const json_t *trouble)
{
    const char *text = gang_json_text(trouble, "text"), *pod = gang_json_text(trouble, "pod");
    const json_t *has_joined = json_object_get(provider->callers, pod);
    for (struct replica *replica = provider->replicas;
         gang_json_flag(trouble, "has_ended") && replica < provider->replicas + provider->count;
         replica++)
        if (replica->inquest && gang_text_is(replica->pod, pod))
            end_slot(replica, text);
    if (!gang_json_flag(trouble, "is_eviction") &&
        (json_is_true(has_joined) || (has_joined && !gang_json_flag(trouble, "has_ended"))))
        return;
    if (gang_json_flag(trouble, "is_fatal") && !provider->has_begun &&
        !(provider->job->sweep && gang_json_flag(trouble, "others_fit")))
        provider->base.listener->broke(provider->base.owner, text);
    else if (!json_object_get(provider->told, gang_json_text(trouble, "key")))
        provider->base.listener->note(provider->base.owner, text);
    json_object_set(provider->told, gang_json_text(trouble, "key"), json_true());
}

static void swap_watcher(struct provider *provider, const struct gang_channel *old,
                         struct gang_channel *new)
{
    for (size_t i = 0; i < MOST_WATCHERS; i++) {
        if (provider->watchers[i] == old) {
            provider->watchers[i] = new;
            return;
        }
    }
}

static void on_closed(void *owner, struct gang_channel *channel, const char *reason)
{
    swap_watcher(owner, channel, NULL);
}

static void on_caller(void *owner, struct gang_channel *channel, const struct gang_frame *message)
{
    static const struct gang_channel_handler staying = {.message = on_caller, .closed = on_closed};
    struct provider *provider = owner;
    const json_t *head = message->head;
    gang_channel_claim(channel, &staying, provider);
    if (gang_json_is(head, "list")) {
        json_object_set(provider->callers, gang_json_text(head, "pod"), json_false());
        gang_channel_send(channel,
                          json_pack("{ss sO sO}", "type", "artifacts", "artifacts",
                                    json_object_get(provider->plan, "artifacts"), "lost_ms",
                                    gang_json_at(provider->plan, "lost_ms")),
                          NULL, 0);
    } else if (gang_json_is(head, "fetch")) {
        send_chunk(provider, channel, head);
    } else if (gang_json_is(head, "join")) {
        admit(provider, channel, head);
    } else if (gang_json_is(head, "watch")) {
        swap_watcher(provider, NULL, channel);
        gang_channel_send(channel,
                          json_pack("{ss}", "type",
                                    provider->has_looked && json_object_size(provider->requests)
                                        ? "look"
                                        : "pulse"),
                          NULL, 0);
    } else if (gang_json_is(head, "trouble")) {
        heed(provider, head);
    } else if (gang_json_is(head, "kill")) {
        provider->base.listener->cancelled(provider->base.owner, "by `gangline kill`",
                                           gang_json_flag(head, "at_once"));
    }
}

static void provider_open(struct gang_engine *engine, const struct gang_job *job)
{
    static const struct gang_channel_handler callers = {.message = on_caller};
    struct provider *provider = (struct provider *)engine;
    provider->job = job;
    provider->count = gang_job_task_count(job);
    provider->replicas = gang_allocate((size_t)provider->count, sizeof *provider->replicas);
    for (int i = 0; i < provider->count; i++)
        provider->replicas[i] = (struct replica){provider, .slot = -1};
    provider->settler = gang_timer_create(settle, provider);
    provider->looker = gang_timer_create(look, provider);
    provider->port = gang_port_open(NULL, GANG_PROVIDER_PORT, &provider->secret, &callers, provider,
                                    &provider->failure);
    gang_timer_start(provider->looker, FIRST_LOOK_MS);
}

static int provider_start(struct gang_engine *engine, const struct gang_slot *slot,
                          struct gang_error *error)
{
    struct provider *provider = (struct provider *)engine;
    GANG_AUTO_FREE char *key = gang_format("%d", slot->id);
    gang_timer_start(provider->settler, 0);
    return json_object_set_new(provider->requests, key,
                               json_pack("{ss si sO ss}", "type", "slot", "slot", slot->id,
                                         "arguments", slot->arguments, "secret",
                                         gang_key_format(slot->secret).hex));
}

static void provider_stop(struct gang_engine *engine, int slot)
{
    struct provider *provider = (struct provider *)engine;
    GANG_AUTO_FREE char *key = gang_format("%d", slot);
    if (json_object_del(provider->requests, key) == 0)
        add_news(provider, slot, "", false);
    for (struct replica *replica = provider->replicas;
         replica < provider->replicas + provider->count; replica++) {
        if (replica->slot == slot && replica->connection) {
            replica->was_stopped = true;
            gang_reliable_channel_send(replica->connection, json_pack("{ss}", "type", "stop"), NULL,
                                       0);
        }
    }
}

static void provider_destroy(struct gang_engine *engine)
{
    struct provider *provider = (struct provider *)engine;
    for (struct replica *replica = provider->replicas;
         replica < provider->replicas + provider->count; replica++) {
        if (replica->connection)
            gang_reliable_channel_send(replica->connection, json_pack("{ss}", "type", "leave"),
                                       NULL, 0);
        gang_reliable_channel_destroy(replica->connection);
        free(replica->pod);
    }
    for (size_t i = 0; i < MOST_WATCHERS; i++)
        gang_channel_close(provider->watchers[i]);
    gang_port_close(provider->port);
    gang_timer_destroy(provider->settler);
    gang_timer_destroy(provider->looker);
    json_decref(provider->requests);
    json_decref(provider->news);
    json_decref(provider->callers);
    json_decref(provider->told);
    free(provider->replicas);
    free(provider);
}

const struct gang_slot_operations gang_provider_slots = {provider_open, provider_start,
                                                         provider_stop};

struct gang_engine *gang_provider_create(const struct gang_engine_type *type, const json_t *plan,
                                         const struct gang_key *secret)
{
    struct provider *provider = gang_allocate(1, sizeof *provider);
    *provider = (struct provider){
        .base = {type, provider_destroy, .fd = -1,
                 .why_terminated = "its coordinator's pod was deleted or evicted"},
        .plan = plan,
        .secret = *secret,
        .requests = json_object(),
        .news = json_array(),
        .callers = json_object(),
        .told = json_object()};
    return &provider->base;
}
