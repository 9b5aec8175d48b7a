#include "coordinator/core/adoption.h"

#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "coordinator/core/kvs.h"
#include "coordinator/core/restore.h"
#include "coordinator/core/stopping.h"

#define GONE "it was gone when a new coordinator took over"

/* The order in which the core learns what happened while the run had no coordinator. A loss comes
 * before the failures that it may have caused, and after a success that may make it harmless. */
enum step {
    OF_THE_RUN, /* such as a kill */
    CONTROL,    /* the tasks' messages, other than their exits */
    RECORDED_EXIT,
    SUCCESS,
    LOSS,
    FAILURE,
    REVIEW, /* no event: whether the gang can go on */
    STOPPED_EXIT,
};

struct pending {
    enum step step;
    int order, number; /* within the step, and then as they were added */
    struct gang_event event;
    json_t *message; /* or NULL */
    char *reason;    /* or NULL */
};

struct candidate {
    bool is_awaited, is_lost;
    struct gang_message_orphan report; /* its `json` is NULL until that has come */
};

struct gang_adoption {
    const struct gang_past *past;
    struct candidate *candidates; /* one for each seat */
    int awaited;
    bool is_decided, is_in_doubt;
    int running; /* the tasks that were adopted */
    struct pending *pending;
    size_t count, taken;
    struct gang_message message; /* of the event that was given out last */
};

/* Takes over `message`. */
static void add(struct gang_adoption *adoption, enum step step, int order, struct gang_event event,
                json_t *message)
{
    adoption->pending = gang_grow(adoption->pending, adoption->count, sizeof *adoption->pending);
    adoption->pending[adoption->count] =
        (struct pending){step,  order,   (int)adoption->count,
                         event, message, event.reason ? gang_format("%s", event.reason) : NULL};
    adoption->count++;
}

static void add_message(struct gang_adoption *adoption, enum step step, int order,
                        const struct gang_seat *seat, json_t *message)
{
    add(adoption, step, order, (struct gang_event){GANG_EVENT_MESSAGE, .slot = seat->slot},
        message);
}

static struct candidate *candidate_of(const struct gang_core *core, const struct gang_seat *seat)
{
    return &core->adoption->candidates[seat - core->seats];
}

static void stop_awaiting(struct gang_adoption *adoption, struct candidate *candidate)
{
    adoption->awaited -= candidate->is_awaited;
    candidate->is_awaited = false;
}

static void lose(struct gang_core *core, struct gang_seat *seat, struct gang_event event)
{
    struct candidate *candidate = candidate_of(core, seat);
    stop_awaiting(core->adoption, candidate);
    candidate->is_lost = seat->is_loss_free = true;
    event.slot = seat->slot;
    add(core->adoption, LOSS, 0, event, NULL);
}

static void give_up(struct gang_core *core, struct gang_seat *seat, const char *reason)
{
    if (!candidate_of(core, seat)->is_lost)
        lose(core, seat, (struct gang_event){GANG_EVENT_AGENT_LOST, .reason = reason});
}

void gang_adoption_begin(struct gang_core *core, const struct gang_past *past)
{
    struct gang_adoption *adoption = core->adoption = gang_allocate(1, sizeof *adoption);
    adoption->past = past;
    adoption->candidates = gang_allocate((size_t)core->seat_count, sizeof *adoption->candidates);
    gang_restore_slots(core, past);
    GANG_EACH_SEAT(core, seat) {
        if (seat->state == GANG_SEAT_EMPTY)
            continue;
        if (past->seats[seat - core->seats].has_ended) {
            lose(core, seat, (struct gang_event){GANG_EVENT_SLOT_ENDED, .reason = GONE});
            continue;
        }
        candidate_of(core, seat)->is_awaited = true;
        adoption->awaited++;
    }
}

static void take_slot_event(struct gang_core *core, const struct gang_event *event)
{
    struct gang_seat *seat = gang_seat_of_slot(core, event->slot);
    if (!seat)
        return;
    struct candidate *candidate = candidate_of(core, seat);
    if (event->kind != GANG_EVENT_MESSAGE) {
        lose(core, seat, *event);
    } else if (event->message->type == GANG_MESSAGE_ORPHAN && candidate->is_awaited) {
        candidate->report = event->message->orphan;
        json_incref(candidate->report.json);
        stop_awaiting(core->adoption, candidate);
    }
}

void gang_adoption_take(struct gang_core *core, const struct gang_event *event)
{
    switch (event->kind) {
    case GANG_EVENT_BEGIN:
        core->phase_deadline = core->now + core->job->timeouts.lost + GANG_TIMEOUT_MS;
        break;
    case GANG_EVENT_TICK:
        GANG_EACH_SEAT(core, seat)
            if (candidate_of(core, seat)->is_awaited && core->now >= core->phase_deadline)
                give_up(core, seat, "it did not answer the new coordinator");
        break;
    case GANG_EVENT_MESSAGE:
    case GANG_EVENT_AGENT_LOST:
    case GANG_EVENT_SLOT_ENDED:
        take_slot_event(core, event);
        break;
    case GANG_EVENT_NOTE:
        gang_core_note(core, "%s", event->reason);
        break;
    default:
        add(core->adoption, OF_THE_RUN, 0, *event, NULL);
    }
}

static bool has_exited_as(const struct gang_past_seat *old, const char *state)
{
    return gang_text_is(gang_json_text(old->exit, "state"), state);
}

/* Why an agent that has answered cannot be kept, or NULL. */
static const char *find_objection(const struct gang_core *core, const struct gang_past_seat *old,
                                  const struct gang_message_orphan *report)
{
    if (!gang_text_is(report->task, gang_json_text(old->latest, "task")) ||
        report->attempt != gang_json_int_or(old->latest, "attempt", 0))
        return "the record does not say which task it runs";
    if (old->latest == old->launch && has_exited_as(old, "lost"))
        return "the earlier coordinator had given it up";
    bool runs_trial = core->queue && old->launch && !old->exit;
    if (runs_trial &&
        (report->is_incomplete || (report->is_stopped && !core->adoption->past->verdict)))
        return "its trial could not be taken over";
    return NULL;
}

static void add_recorded_exit(struct gang_core *core, const struct gang_seat *seat,
                              const struct gang_past_seat *old)
{
    struct gang_adoption *adoption = core->adoption;
    bool was_stopped = has_exited_as(old, "stopped");
    enum step step = was_stopped ? STOPPED_EXIT : RECORDED_EXIT;
    adoption->is_in_doubt = adoption->is_in_doubt || was_stopped;
    add_message(adoption, step, old->exit_order, seat,
                GANG_MESSAGE(exited, .exit_code = gang_json_int_or(old->exit, "exit_code", -1),
                             .cause = gang_json_text(old->exit, "cause"),
                             .cause_code = gang_cause_name(gang_cause_of(old->exit)),
                             .stopped = was_stopped));
    add_message(adoption, step, old->exit_order, seat, GANG_MESSAGE(drained));
}

static enum step step_of(const json_t *said)
{
    if (!gang_json_is(said, "exited"))
        return CONTROL;
    if (gang_json_flag(said, "stopped"))
        return STOPPED_EXIT;
    return gang_json_integer(said, "exit_code") == 0 ? SUCCESS : FAILURE;
}

static void add_said(struct gang_core *core, const struct gang_seat *seat,
                     const struct gang_past_seat *old, const json_t *list)
{
    size_t i;
    json_t *said;
    json_array_foreach(list, i, said) {
        bool is_known = (gang_json_is(said, "started") && (old->started > 0 || old->exit)) ||
                        (gang_json_is(said, "exited") && old->exit);
        if (!is_known)
            add_message(core->adoption, step_of(said), 0, seat, json_incref(said));
    }
}

/* Tells the agent what the journal has of its task, so that it sends the rest. */
static void adopt_task(struct gang_core *core, struct gang_seat *seat,
                       const struct gang_past_seat *old, const struct gang_message_orphan *report)
{
    struct gang_adoption *adoption = core->adoption;
    bool is_unsure =
        report->is_incomplete || report->is_stopped || report->generation != old->generation;
    adoption->is_in_doubt = adoption->is_in_doubt || (is_unsure && !seat->task.dropped);
    adoption->running++;
    gang_seat_record(core, seat, "adopted",
                     json_pack("{sI}", "log_bytes", (json_int_t)old->log_bytes));
    gang_seat_send(core, seat,
                   GANG_MESSAGE(adopted, .task = report->task, .attempt = report->attempt,
                                .log_bytes = old->log_bytes, .metrics = old->metrics));
}

static void judge(struct gang_core *core, struct gang_seat *seat)
{
    const struct gang_past_seat *old = &core->adoption->past->seats[seat - core->seats];
    const struct candidate *candidate = candidate_of(core, seat);
    const struct gang_message_orphan *report = &candidate->report;
    bool is_busy = seat->state == GANG_SEAT_BUSY;
    /* A task may be in a generation that the journal lacks, whose number must not come again. */
    core->generation = GANG_MAX(core->generation, report->generation);
    const char *objection = candidate->is_lost ? NULL : find_objection(core, old, report);
    if (objection)
        give_up(core, seat, objection);
    if (is_busy && old->exit && (!candidate->is_lost || has_exited_as(old, "succeeded")))
        add_recorded_exit(core, seat, old);
    if (candidate->is_lost)
        return;
    if (is_busy && !old->exit)
        adopt_task(core, seat, old, report);
    else
        gang_seat_send(core, seat, GANG_MESSAGE(adopted));
    if (is_busy) {
        gang_kvs_restore(core, report->agreed);
        add_said(core, seat, old, report->said);
    }
}

static int by_step(const void *left, const void *right)
{
    const struct pending *a = left, *b = right;
    if (a->step != b->step)
        return (int)a->step - (int)b->step;
    return a->order != b->order ? a->order - b->order : a->number - b->number;
}

static void decide(struct gang_core *core)
{
    struct gang_adoption *adoption = core->adoption;
    adoption->is_decided = true;
    core->phase_deadline = 0;
    adoption->is_in_doubt = !gang_restore_tasks(core, adoption->past);
    GANG_EACH_SEAT(core, seat)
        if (seat->state != GANG_SEAT_EMPTY)
            judge(core, seat);
    gang_core_note(core, "the coordinator was lost; another has taken over, with %s running",
                   gang_count_label(adoption->running, "task").text);
    gang_restore_course(core, adoption->past);
    add(adoption, REVIEW, 0, (struct gang_event){0}, NULL);
    qsort(adoption->pending, adoption->count, sizeof *adoption->pending, by_step);
}

static void review(struct gang_core *core)
{
    if (!core->adoption->is_in_doubt || core->queue || core->phase != GANG_RUNNING)
        return;
    gang_core_note(core, "the record lacks the tasks' latest state; restarting the gang, at no "
                         "cost to the budget");
    core->repeats = true;
    gang_stop_tasks(core, false);
}

bool gang_adoption_next(struct gang_core *core, struct gang_event *event)
{
    struct gang_adoption *adoption = core->adoption;
    if (adoption->awaited)
        return false;
    if (!adoption->is_decided)
        decide(core);
    while (adoption->taken < adoption->count) {
        const struct pending *next = &adoption->pending[adoption->taken++];
        struct gang_error ignored;
        if (next->step == REVIEW) {
            review(core);
            continue;
        }
        if (next->message && gang_message_decode(next->message, &adoption->message, &ignored) < 0)
            continue;
        *event = next->event;
        event->reason = next->reason;
        event->message = &adoption->message;
        return true;
    }
    gang_adoption_destroy(core);
    return false;
}

void gang_adoption_destroy(struct gang_core *core)
{
    struct gang_adoption *adoption = core->adoption;
    if (!adoption)
        return;
    for (int i = 0; i < core->seat_count; i++)
        json_decref(adoption->candidates[i].report.json);
    for (size_t i = 0; i < adoption->count; i++) {
        json_decref(adoption->pending[i].message);
        free(adoption->pending[i].reason);
    }
    free(adoption->candidates);
    free(adoption->pending);
    free(adoption);
    core->adoption = NULL;
}
