#include "collective/wait.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/memory.h"

#include <sched.h>
#include <stdatomic.h>

enum {
    SPINS_PER_LOOK = 32, /* at the clock */
    SPIN_NS = 30000,
    YIELD_NS = 2000000,
    CROWDED_YIELDS = 16,
    REPORT_MS = 1000,
    WARNING_MS = 60000,
    ANSWER_MS = 2000, /* for the coordinator to say who is missing, or who went */
};

int gang_waiter_open(struct gang_waiter *waiter, struct gang_agent_channel *agent,
                     struct gang_error *error)
{
    *waiter = (struct gang_waiter){.agent = agent,
                                   .size = agent->size,
                                   .gone = calloc((size_t)agent->size, sizeof(bool)),
                                   .warning_ms = WARNING_MS,
                                   .first_gone = -1};
    return waiter->gone ? 0 : gang_fail(error, "out of memory");
}

void gang_waiter_close(struct gang_waiter *waiter)
{
    gang_waiter_renew(waiter);
    free(waiter->gone);
    free(waiter->world_ranks);
    json_decref(waiter->members);
}

static void relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

bool gang_waiter_spin(const struct gang_waiter *waiter, struct gang_pace *pace)
{
    if (atomic_load_explicit(&waiter->is_aside, memory_order_relaxed))
        return false;
    /* On a shared CPU, spinning keeps from it the very rank that we wait for. */
    if (waiter->agent->crowded)
        return ++pace->tries <= CROWDED_YIELDS && sched_yield() == 0;
    if (++pace->tries % SPINS_PER_LOOK) {
        relax();
        return true;
    }
    int64_t now = gang_clock_ns(CLOCK_MONOTONIC);
    pace->started = pace->started ? pace->started : now;
    if (now - pace->started < SPIN_NS)
        return true;
    pace->tries--; /* from here on, look every time */
    return now - pace->started < YIELD_NS && sched_yield() == 0;
}

/* News that was on its way to this task's last communicator comes to its next. */
static bool is_stale(const struct gang_waiter *waiter, const json_t *notice)
{
    return gang_json_integer(notice, "generation") !=
           gang_json_integer(waiter->members, "generation");
}

static void note_departure(struct gang_waiter *waiter, const json_t *notice)
{
    int rank = gang_json_int_or(notice, "rank", -1);
    if (waiter->world_ranks) { /* the loss of any rank ends the generation */
        int own = 0;
        while (own < waiter->size && waiter->world_ranks[own] != rank)
            own++;
        rank = own == waiter->size && gang_json_flag(notice, "lost") ? waiter->agent->rank : own;
    }
    if (rank < 0 || rank >= waiter->size)
        return;
    waiter->gone[rank] = true;
    waiter->doomed = waiter->doomed || gang_json_flag(notice, "lost");
    if (waiter->first_gone < 0) {
        waiter->first_gone = rank;
        gang_fail_as(&waiter->cause, GANG_ERROR_PEER, "%s", gang_json_text(notice, "text"));
    }
}

/* Reads the news until a message of this type comes, which it returns in *found if that is not
 * NULL. Returns 1 then, or 0 at the time-out. */
static int listen_for(struct gang_waiter *waiter, const char *type, int64_t timeout_ms,
                      json_t **found, struct gang_error *error)
{
    int64_t deadline = gang_now_ms() + timeout_ms;
    for (;;) {
        struct gang_frame message = {0};
        int result = gang_agent_channel_receive(waiter->agent, &message,
                                                GANG_MAX(deadline - gang_now_ms(), 0), error);
        json_auto_t *head = message.head;
        if (result <= 0)
            return result;
        if (gang_json_is(head, "refused"))
            return gang_fail(error, "cannot join the other ranks: %s",
                             gang_json_text(head, "text"));
        if (gang_json_is(head, "left") && is_stale(waiter, head))
            continue;
        if (gang_json_is(head, "left"))
            note_departure(waiter, head);
        if (gang_json_is(head, "members") && !waiter->members)
            waiter->members = json_incref(head);
        if (found && gang_json_is(head, type))
            *found = json_incref(head);
        if (gang_json_is(head, type))
            return 1;
    }
}

/* For what is worth trying to say, on the way to another error. */
static void mention(struct gang_waiter *waiter, json_t *message, const char *answer, json_t **found)
{
    struct gang_error ignored;
    if (gang_agent_channel_send(waiter->agent, message, NULL, 0, &ignored) == 0 && answer)
        listen_for(waiter, answer, ANSWER_MS, found, &ignored);
}

static void describe_wait(struct gang_waiter *waiter, int64_t waited, struct gang_error *out)
{
    char subject[400];
    struct gang_list missing = {0};
    waiter->describe(waiter->subject, subject, sizeof subject, &missing);
    json_auto_t *answer = NULL;
    if (waiter->world_ranks && !missing.count)
        gang_list_add(&missing, "the other ranks of its process set");
    if (!missing.count)
        mention(waiter, json_pack("{ss}", "type", "who"), "missing", &answer);
    const char *names = missing.count ? gang_list_text(&missing) : gang_json_text(answer, "text");
    gang_fail_as(out, GANG_ERROR_TIMEOUT, "%s has waited %s for %s", subject,
                 gang_duration_label(waited).text, *names ? names : "data from the other ranks");
}

static int fail_on_first_gone(struct gang_waiter *waiter, struct gang_error *error)
{
    char subject[400];
    waiter->describe(waiter->subject, subject, sizeof subject, &(struct gang_list){0});
    mention(waiter,
            json_pack("{ss si}", "type", "blame", "rank",
                      gang_waiter_world_rank(waiter, waiter->first_gone)),
            "noted", NULL);
    return gang_fail_as(error, GANG_ERROR_PEER, "%s failed: %s", subject, waiter->cause.text);
}

static int judge(struct gang_waiter *waiter, struct gang_error *error)
{
    if (waiter->is_cancelled)
        return gang_fail(error, "the collectives were shut down");
    if (waiter->doomed)
        return fail_on_first_gone(waiter, error);
    int64_t now = gang_now_ms();
    if (!waiter->since) {
        waiter->since = now;
        waiter->reported = waiter->warned = false;
        waiter->describe(waiter->subject, gang_gauges->blocked_in, sizeof gang_gauges->blocked_in,
                         &(struct gang_list){0});
        gang_gauge_set(GANG_GAUGE_BLOCKED_SINCE, gang_gauge_now());
    }
    int64_t waited = now - waiter->since;
    int64_t limit = waiter->agent->stall_ms;
    if (!waiter->reported && !waiter->world_ranks && waited >= GANG_MIN(REPORT_MS, limit / 4)) {
        waiter->reported = true;
        mention(waiter, json_pack("{ss sI}", "type", "waiting", "round", (json_int_t)waiter->round),
                NULL, NULL);
    }
    if (waited >= limit) {
        describe_wait(waiter, limit, error);
        gang_fail_as(error, GANG_ERROR_TIMEOUT, "%s (timeouts.stall)", error->text);
        mention(waiter,
                json_pack("{ss sb so}", "type", "blame", "stalled", true, "text",
                          gang_json_string(error->text)),
                "noted", NULL);
        return -1;
    }
    if (!waiter->warned && waited >= waiter->warning_ms) {
        struct gang_error warning;
        waiter->warned = true;
        describe_wait(waiter, waiter->warning_ms, &warning);
        gang_say("%s; it gives up after %s (timeouts.stall)", warning.text,
                 gang_duration_label(limit).text);
    }
    return 0;
}

int gang_waiter_check(struct gang_waiter *waiter, struct gang_error *error)
{
    return listen_for(waiter, "", 0, NULL, error) < 0 ? -1 : judge(waiter, error);
}

const json_t *gang_waiter_await_members(struct gang_waiter *waiter, struct gang_error *error)
{
    while (!waiter->members)
        if (listen_for(waiter, "members", GANG_NAP_MS, NULL, error) < 0 ||
            (!waiter->members && judge(waiter, error) < 0))
            return NULL;
    gang_waiter_renew(waiter);
    return waiter->members;
}

int gang_waiter_fail_on(struct gang_waiter *waiter, int rank, const char *how,
                        struct gang_error *error)
{
    /* This peer may have left only because another did. The coordinator knows who was first. */
    if (waiter->first_gone < 0)
        listen_for(waiter, "left", ANSWER_MS, NULL, error);
    if (waiter->first_gone < 0) {
        waiter->first_gone = rank;
        gang_fail(&waiter->cause, "rank %d %s", gang_waiter_world_rank(waiter, rank), how);
    }
    return fail_on_first_gone(waiter, error);
}

void gang_waiter_leave(struct gang_waiter *waiter, const struct gang_error *error)
{
    struct gang_error reason = {.text = "has left the collectives"};
    if (error)
        gang_fail(&reason, "gave up: %s", error->text);
    if (waiter->agent && waiter->agent->channel.fd >= 0)
        mention(waiter,
                json_pack("{ss so sb}", "type", "leave", "reason", gang_json_string(reason.text),
                          "lost", error != NULL),
                NULL, NULL);
}
