/* Following a run: by its replication log while the coordinator's pod runs, and by its summary
 * afterwards. */
#include "engine/kubernetes/client/client.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"
#include "engine/kubernetes/client/diagnose.h"
#include "engine/kubernetes/client/kubectl.h"
#include "engine/kubernetes/client/manifest.h"

#include <poll.h>

enum {
    READ_SIZE = 4096,
    RETRY_MS = 1000,
    QUICK_TRIES = 3,            /* for a look that does not wait; a pod may be just ending */
    OUTAGE_MS = 15 * 60 * 1000, /* for a client that does */
    FIRST_CONTACT_MS = 20 * 1000,
    KILL_MS = 45 * 1000,
    LONGEST_LOOK_PAUSE_MS = 10 * 1000,
    FIRST_LOOKS = 60,
};

struct follower {
    const json_t *order, *cluster;
    struct gang_buffer *orders;
    int64_t offset;
    json_t *kill; /* the order, or NULL */
    int64_t kill_deadline;
    json_t *seen;
    int looks;
    int64_t next_look, last_contact;
    int64_t began;
    bool is_reachable; /* the API server has answered */
    bool is_abandoned;
    json_t *answer;
};

static void tell(json_t *message, const void *bytes, size_t size)
{
    gang_client_write(STDOUT_FILENO, message, bytes, size);
}

static void note(const char *text)
{
    tell(json_pack("{ss so}", "type", "note", "text", gang_json_string(text)), NULL, 0);
}

static void take_kill(struct follower *follower, json_t *order)
{
    json_decref(follower->kill);
    follower->kill = order;
    if (order && !follower->kill_deadline)
        follower->kill_deadline = gang_now_ms() + KILL_MS;
}

static void read_orders(struct follower *follower)
{
    follower->is_abandoned = gang_buffer_read(follower->orders, STDIN_FILENO, READ_SIZE) <= 0;
    for (const char *line; (line = gang_buffer_take_line(follower->orders, NULL));)
        take_kill(follower, json_loads(line, 0, NULL));
}

static bool is_kill_overdue(const struct follower *follower)
{
    return follower->kill && gang_now_ms() > follower->kill_deadline;
}

/* `state` and `reason` count only if the record does not say how the run ended. */
static int conclude(struct follower *follower, const char *state, const char *reason)
{
    follower->answer =
        json_pack("{ss ss so}", "type", "over", "state", state, "reason", gang_json_string(reason));
    return 0;
}

static int delete(const struct follower *follower, const char *kinds, const char *labels,
                  struct gang_error *error)
{
    return gang_kubectl_run(follower->cluster,
                            json_pack("[ssso]", "delete", "--wait=false", kinds,
                                      gang_kubectl_selector(follower->cluster, labels)),
                            NULL, NULL, error);
}

static int end_by_force(struct follower *follower, const char *state, const char *reason,
                        struct gang_error *error)
{
    return delete(follower, "jobs.batch,pods,configmaps,secrets", "!" GANG_LABEL_RUN, error) < 0
               ? -1
               : conclude(follower, state, reason);
}

static void look(struct follower *follower, const struct gang_exec *exec, bool is_urgent)
{
    if (gang_now_ms() < follower->next_look && !(is_urgent && follower->looks >= FIRST_LOOKS))
        return;
    struct gang_error ignored; /* the start time-out still holds */
    json_auto_t *troubles = gang_kubernetes_diagnose(follower->cluster, follower->seen, &ignored);
    size_t i;
    json_t *trouble;
    json_array_foreach(troubles, i, trouble) {
        const char *key = gang_json_text(trouble, "key");
        gang_client_send(&exec->client, json_incref(trouble));
        /* One that waits will find it in the record. */
        if (!gang_json_flag(follower->order, "waits") && !gang_json_flag(trouble, "has_ended") &&
            !json_object_get(follower->seen, key))
            note(gang_json_text(trouble, "text"));
        json_object_set(follower->seen, key, json_true());
    }
    /* Requests that came meanwhile are stale. A long wait is no reason to keep the API server busy.
     */
    follower->next_look =
        gang_now_ms() + (++follower->looks < FIRST_LOOKS ? RETRY_MS / 2 : LONGEST_LOOK_PAUSE_MS);
}

static void finish_relay(struct follower *follower, const struct gang_exec *exec, json_t *message)
{
    struct gang_error ignored; /* the cluster does this too, a moment later */
    bool is_over = gang_json_is(message, "over");
    gang_client_send(&exec->client, json_pack("{ss sb}", "type", "bye", "has_all", is_over));
    if (!is_over)
        follower->answer = json_incref(message);
    else if (conclude(follower, "lost", "its coordinator could not go on") == 0)
        delete(follower, "jobs.batch", GANG_LABEL_ROLE, &ignored);
}

static int relay(struct follower *follower, const char *pod, struct gang_error *error)
{
    GANG_AUTO_EXEC struct gang_exec exec = GANG_NO_EXEC;
    json_t *words =
        json_pack("[sos*]", "relay", json_sprintf("--offset=%lld", (long long)follower->offset),
                  gang_json_flag(follower->order, "waits") ? "--wait" : NULL);
    json_auto_t *hello = gang_exec_open(&exec, follower->cluster, pod, words, error);
    if (hello && !gang_json_flag(hello, "has_job") && follower->kill)
        return end_by_force(follower, "killed", "by `gangline kill`", error);
    if (hello && !gang_json_flag(hello, "has_job"))
        note("the coordinator still waits for the client that started it to upload the job");
    if (hello && follower->kill)
        gang_client_send(&exec.client, json_incref(follower->kill));
    while (hello && !follower->answer && !follower->is_abandoned && !is_kill_overdue(follower)) {
        json_auto_t *message = gang_exec_receive(&exec, STDIN_FILENO, error);
        size_t size = (size_t)gang_json_integer(message, "size");
        if (!message)
            return -1;
        follower->last_contact = gang_now_ms();
        if (gang_json_is(message, "tape")) {
            tell(json_pack("{ss}", "type", "tape"), exec.client.in.data, size);
            gang_buffer_consume(&exec.client.in, size);
            follower->offset += (int64_t)size;
            if (follower->kill) /* its end may be behind a backlog */
                follower->kill_deadline = gang_now_ms() + KILL_MS;
        } else if (gang_json_is(message, "look")) {
            look(follower, &exec, gang_json_flag(message, "is_urgent"));
        } else if (gang_json_is(message, "pulse")) {
            gang_client_send(&exec.client, json_object());
            tell(json_object(), NULL, 0);
        } else if (gang_json_is(message, "other")) {
            read_orders(follower);
            gang_client_send(&exec.client,
                             follower->kill ? json_incref(follower->kill) : json_object());
        } else {
            finish_relay(follower, &exec, message);
        }
    }
    return hello ? 0 : -1;
}

static int fetch_summary(struct follower *follower, const json_t *pod, struct gang_error *error)
{
    GANG_AUTO_BUFFER struct gang_buffer log = {0};
    const json_t *ended = gang_json_at(
        json_array_get(gang_json_at(pod, "status.containerStatuses"), 0), "state.terminated");
    bool has_succeeded = gang_text_is(gang_json_text_of(pod, "status.phase"), "Succeeded");
    if (gang_kubectl_run(follower->cluster,
                         json_pack("[sss]", "logs", "--container=coordinator",
                                   gang_json_text_of(pod, "metadata.name")),
                         NULL, &log, error) < 0 &&
        has_succeeded)
        return -1;

    tell(json_pack("{ss}", "type", "summary"), gang_buffer_text(&log), log.size);
    if (has_succeeded)
        return conclude(
            follower, "lost",
            "it has ended, but how is not known: its coordinator's log is no longer whole");
    bool is_oom = gang_text_is(gang_json_text(ended, "reason"), "OOMKilled");
    GANG_AUTO_FREE char *reason = gang_format(
        "its coordinator's pod has ended (%s: %.400s)%s",
        gang_json_text_of(pod, "status.reason")[0] ? gang_json_text_of(pod, "status.reason")
                                                   : gang_json_text(ended, "reason"),
        gang_json_text(ended, "message"), is_oom ? "; raise kubernetes.coordinator_resources" : "");
    return conclude(follower, "lost", reason);
}

/* A context's name may have come to mean another cluster, which knows nothing of the run. */
static int conclude_gone(struct follower *follower, struct gang_error *error)
{
    json_auto_t *now = gang_kubectl_resolve(follower->cluster, error);
    if (now &&
        !json_equal(json_object_get(now, "server"), json_object_get(follower->cluster, "server")))
        return gang_fail(error, "it is on %s, and kubectl now leads to %s",
                         gang_json_text(follower->cluster, "server"),
                         gang_json_text(now, "server"));
    return now ? end_by_force(follower, "lost",
                              "its coordinator's pod is gone, and with it the record of whether "
                              "the run had ended, and how",
                              error)
               : -1;
}

static bool is_late(const struct follower *follower)
{
    int64_t made = gang_json_integer(follower->order, "made_ms");
    return made && gang_wall_time() * 1000 >
                       (double)(made + gang_json_integer(follower->order, "start_ms"));
}

static int visit(struct follower *follower, struct gang_error *error)
{
    json_auto_t *found =
        gang_kubectl_get(follower->cluster,
                         json_pack("[sso]", "get", "pods,jobs.batch",
                                   gang_kubectl_selector(follower->cluster, "!" GANG_LABEL_ROLE)),
                         error);
    const json_t *first = json_array_get(json_object_get(found, "items"), 0);
    const char *phase = gang_json_text_of(first, "status.phase"); /* which only a pod has */
    if (!first)
        return found ? conclude_gone(follower, error) : -1;
    follower->is_reachable = true;
    bool has_ended = gang_text_is(phase, "Succeeded") || gang_text_is(phase, "Failed");
    if (is_kill_overdue(follower))
        return has_ended && fetch_summary(follower, first, error) == 0
                   ? 0
                   : end_by_force(follower, "killed",
                                  "by `gangline kill`, which had to delete its pods", error);
    if (has_ended)
        return fetch_summary(follower, first, error);
    if (!*phase)
        gang_fail(error, "its coordinator has no pod yet");
    else if (relay(follower, gang_json_text_of(first, "metadata.name"), error) == 0)
        return 0;
    if (gang_json_at(first, "metadata.deletionTimestamp"))
        return end_by_force(follower, "lost",
                            "its coordinator's pod was deleted, or its node was lost", error);
    /* Its client was killed while it waited for the pod. */
    if (gang_text_is(phase, "Running") || follower->offset > 0)
        return -1;
    if (follower->kill)
        return end_by_force(follower, "killed", "by `gangline kill`", error);
    return is_late(follower)
               ? end_by_force(follower, "late",
                              "timed out (timeouts.start) waiting for the coordinator's pod", error)
               : -1;
}

static bool is_worth_retrying(const struct follower *follower, int failures,
                              const struct gang_error *error)
{
    if (follower->kill && follower->is_reachable)
        return gang_now_ms() < follower->kill_deadline + KILL_MS;
    if (error->code == GANG_ERROR_DENIED && !follower->last_contact)
        return false;
    if (gang_json_flag(follower->order, "waits") && (follower->is_reachable || !follower->kill))
        return gang_now_ms() - GANG_MAX(follower->last_contact, follower->began) <
               (follower->is_reachable ? OUTAGE_MS : FIRST_CONTACT_MS);
    return failures < QUICK_TRIES && error->code != GANG_ERROR_TIMEOUT;
}

json_t *gang_kubernetes_follow(const json_t *order, struct gang_buffer *orders,
                               struct gang_error *error)
{
    struct follower follower = {order,
                                json_object_get(order, "place"),
                                orders,
                                gang_json_integer(order, "offset"),
                                .seen = json_object(),
                                .began = gang_now_ms()};
    take_kill(&follower, json_incref(json_object_get(order, "kill")));
    gang_fail(error, "nobody is left to tell");
    for (int failures = 0; !follower.answer && !follower.is_abandoned;) {
        int64_t contact = follower.last_contact;
        if (visit(&follower, error) == 0)
            continue;
        failures = contact == follower.last_contact ? failures + 1 : 1;
        if (!is_worth_retrying(&follower, failures, error))
            break;
        if (failures == 2 * QUICK_TRIES)
            tell(json_pack("{ss so}", "type", "note", "text",
                           json_sprintf("trying for up to %s to reach the run again: %s",
                                        gang_duration_label(OUTAGE_MS).text, error->text)),
                 NULL, 0);
        tell(json_object(), NULL, 0);
        if (poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, RETRY_MS) > 0)
            read_orders(&follower);
    }
    json_decref(follower.kill);
    json_decref(follower.seen);
    return follower.answer;
}
