#include "coordinator/core/past.h"

#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "spec/sweep.h"

static void keep(json_t **place, json_t *event)
{
    json_decref(*place);
    *place = json_incref(event);
}

static void forget_task(struct gang_past_seat *seat)
{
    keep(&seat->launch, NULL);
    keep(&seat->exit, NULL);
    keep(&seat->curve, NULL);
    *seat = (struct gang_past_seat){seat->slot, seat->agent, seat->has_ended, seat->latest,
                                    seat->is_warm};
}

void gang_past_open(struct gang_past *past, const struct gang_job *job)
{
    int count = gang_job_task_count(job);
    *past = (struct gang_past){job, gang_allocate((size_t)count, sizeof *past->seats), count,
                               json_object()};
    for (int i = 0; i < count; i++)
        past->seats[i].slot = -1;
}

void gang_past_close(struct gang_past *past)
{
    for (int i = 0; i < past->seat_count; i++) {
        forget_task(&past->seats[i]);
        json_decref(past->seats[i].agent);
        json_decref(past->seats[i].latest);
    }
    free(past->seats);
    json_decref(past->seat_of);
    json_decref(past->verdict);
    json_decref(past->lost_leader);
}

bool gang_past_has_agent(const struct gang_past_seat *seat)
{
    return seat->agent && !seat->has_ended;
}

/* An event names its seat by a slot of that seat, or else by its task. NULL if it names none. */
static struct gang_past_seat *find_seat(const struct gang_past *past, const json_t *event)
{
    int number = gang_json_int_or(past->seat_of, gang_json_text(event, "task"), -1);
    number = gang_json_int_or(event, "slot", number);
    return number < 0 ? NULL : &past->seats[number % past->seat_count];
}

static void begin_attempt(struct gang_past *past)
{
    for (int i = 0; i < past->seat_count; i++)
        forget_task(&past->seats[i]);
    json_object_clear(past->seat_of);
    keep(&past->lost_leader, NULL);
    past->has_launched = false;
    past->earlier_generations = past->generation;
}

/* The "attempt" that follows a "restart" has been counted with that already. */
static void note_attempt(struct gang_past *past, struct gang_past_seat *seat, json_t *event)
{
    int attempts = gang_json_int_or(event, "attempt", 0) + 1;
    if (attempts > past->attempts)
        begin_attempt(past);
    past->attempts = attempts;
}

static void note_restart(struct gang_past *past, struct gang_past_seat *seat, json_t *event)
{
    if (gang_json_flag(event, "charged"))
        past->restarts_used++;
    else
        past->free_restarts++;
    if (past->job->sweep)
        return;
    past->attempts++;
    if (!gang_json_flag(event, "alone"))
        begin_attempt(past);
    else if (seat)
        seat->is_replaced = true;
}

static void note_members(struct gang_past *past, struct gang_past_seat *unused, json_t *event)
{
    past->generation = gang_json_int_or(event, "generation", 0);
    keep(&past->lost_leader, NULL);
    size_t member;
    const json_t *slot;
    json_array_foreach(json_object_get(event, "slots"), member, slot) {
        struct gang_past_seat *seat =
            &past->seats[GANG_MAX(json_integer_value(slot), 0) % past->seat_count];
        seat->generation = past->generation;
        seat->member = (int)member;
    }
}

static void note_verdict(struct gang_past *past, struct gang_past_seat *seat, json_t *event)
{
    keep(&past->verdict, event);
}

static void note_agent(struct gang_past *past, struct gang_past_seat *seat, json_t *event)
{
    seat->slot = gang_json_int_or(event, "slot", 0);
    seat->has_ended = seat->is_warm = false;
    keep(&seat->agent, event);
    keep(&seat->latest, NULL);
    if (past->job->sweep)
        forget_task(seat);
}

static void note_vacated(struct gang_past *past, struct gang_past_seat *seat, json_t *event)
{
    seat->has_ended = true;
}

static void note_launch(struct gang_past *past, struct gang_past_seat *seat, json_t *event)
{
    forget_task(seat);
    keep(&seat->launch, event);
    keep(&seat->latest, event);
    seat->curve = json_array();
    past->has_launched = true;
    json_object_set_new(past->seat_of, gang_json_text(event, "task"),
                        json_integer(seat - past->seats));
}

static void note_started(struct gang_past *past, struct gang_past_seat *seat, json_t *event)
{
    seat->started = GANG_MAX(gang_json_number(event, "time"), 1);
}

static void note_metrics(struct gang_past *past, struct gang_past_seat *seat, json_t *event)
{
    const char *metric = past->job->sweep ? past->job->sweep->halving.metric : NULL;
    seat->metrics++;
    if (metric)
        json_array_append(seat->curve, json_object_get(json_object_get(event, "values"), metric));
}

static void note_exit(struct gang_past *past, struct gang_past_seat *seat, json_t *event)
{
    const char *state = gang_json_text(event, "state");
    keep(&seat->exit, event);
    seat->exit_order = past->exits++;
    seat->is_warm = seat->is_warm || gang_text_is(state, "succeeded");
    bool is_leader = seat->generation && seat->generation == past->generation && !seat->member;
    if (is_leader && gang_text_is_among(state, "failed lost") && !past->lost_leader)
        keep(&past->lost_leader, event);
}

static void note_dropped(struct gang_past *past, struct gang_past_seat *seat, json_t *event)
{
    seat->is_dropped = true;
}

static const struct {
    const char *event;
    bool needs_seat;
    void (*note)(struct gang_past *past, struct gang_past_seat *seat, json_t *event);
} rules[] = {
    {"attempt", false, note_attempt}, {"restart", false, note_restart},
    {"members", false, note_members}, {"verdict", false, note_verdict},
    {"agent", true, note_agent},      {"vacated", true, note_vacated},
    {"launch", true, note_launch},    {"started", true, note_started},
    {"metrics", true, note_metrics},  {"exit", true, note_exit},
    {"dropped", true, note_dropped},
};

void gang_past_note(struct gang_past *past, json_t *event)
{
    struct gang_past_seat *seat = find_seat(past, event);
    for (size_t i = 0; i < GANG_COUNT(rules); i++)
        if (gang_text_is(gang_json_text(event, "event"), rules[i].event) &&
            (seat || !rules[i].needs_seat))
            rules[i].note(past, seat, event);
}
