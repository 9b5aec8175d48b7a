/* The core's front door: it hands each event to the part that it concerns. */
#include "coordinator/core/queue.h"

#include "base/json.h"
#include "base/memory.h"

struct gang_core *gang_core_create(const struct gang_job *job, const char *run_id)
{
    struct gang_core *core = gang_allocate(1, sizeof *core);
    size_t count = (size_t)gang_job_task_count(job);
    core->job = job;
    core->run_id = run_id;
    core->queue = job->sweep ? gang_queue_create(job->sweep) : NULL;
    core->seats = gang_allocate(count, sizeof *core->seats);
    core->by_index = gang_allocate(count, sizeof *core->by_index);
    core->by_rank = gang_allocate(count, sizeof *core->by_rank);
    core->hosts = gang_allocate(count, sizeof *core->hosts);
    for (const struct gang_role *role = job->roles; role < job->roles + job->role_count; role++) {
        for (int index = 0; index < role->replicas; index++, core->seat_count++)
            core->seats[core->seat_count] =
                (struct gang_seat){.role = role,
                                   .slot = core->seat_count - (int)count,
                                   .index = index,
                                   .rank = -1,
                                   .in_sweep = job->sweep != NULL,
                                   .shift.trial = -1};
        core->size += role->service ? 0 : role->replicas;
    }
    core->counts[GANG_SEAT_EMPTY] = core->seat_count;
    return core;
}

void gang_core_take_over(struct gang_core *core, const struct gang_past *past)
{
    core->attempt = past->attempts;
    core->restarts_used = past->restarts_used;
    if (core->queue)
        gang_trials_take_over(core->queue, past->tasks);
}

void gang_core_destroy(struct gang_core *core)
{
    if (!core)
        return;
    for (struct gang_action action; gang_core_take(core, &action);)
        json_decref(action.body);
    gang_assign_clear(core);
    gang_kvs_clear(core);
    for (int i = 0; i < core->seat_count; i++) {
        gang_seat_forget_task(&core->seats[i]);
        json_decref(core->seats[i].agent);
    }
    gang_queue_destroy(core->queue);
    free(core->seats);
    free(core->by_index);
    free(core->by_rank);
    free(core->hosts);
    free(core->actions);
    free(core);
}

static void on_hello(struct gang_core *core, struct gang_seat *seat, json_t *message)
{
    seat->agent = json_incref(message);
    gang_seat_move(core, seat, GANG_SEAT_IDLE);
    json_t *event =
        json_pack("{ss si ss}", "event", "agent", "slot", seat->slot, "role", seat->role->name);
    json_object_update_missing(event, message);
    json_object_del(event, "type");
    gang_core_record(core, event);
    if (core->queue)
        gang_sweep_welcome(core, seat);
}

static void on_probed(struct gang_core *core, struct gang_seat *seat, json_t *message)
{
    if (core->phase == GANG_PROBING)
        gang_reach_report(core, seat, message);
}

static void on_news(struct gang_core *core, struct gang_seat *seat, json_t *message)
{
    gang_seat_record(core, seat, gang_json_text(message, "type"), json_incref(message));
}

static void on_leave(struct gang_core *core, struct gang_seat *seat, json_t *message)
{
    gang_members_leave(core, seat, gang_json_text(message, "reason"),
                       gang_json_flag(message, "lost"));
}

static void on_unfit(struct gang_core *core, struct gang_seat *seat, json_t *message)
{
    gang_task_lose_agent(core, seat, gang_json_text(message, "text"));
    seat->task.outcome.is_explained = true;
}

#define IN(state) (1U << GANG_SEAT_##state)

typedef void handler(struct gang_core *core, struct gang_seat *seat, json_t *message);

/* What an agent may say, and when. */
static const struct {
    const char *type;
    unsigned states;
    handler *in_gang, *in_sweep;
} messages[] = {
    {"metrics", IN(BUSY) | IN(DRAINING), on_news, gang_trial_logged},
    {"outcome", IN(BUSY) | IN(DRAINING), NULL, gang_trial_reported},
    {"sample", IN(BUSY), gang_task_sampled, gang_trial_sampled},
    {"hello", IN(REQUESTED), on_hello, on_hello},
    {"probed", IN(IDLE), on_probed},
    {"started", IN(BUSY), on_news, gang_sweep_started},
    {"connected", IN(BUSY) | IN(DRAINING), on_news},
    {"stack", IN(BUSY) | IN(DRAINING), on_news, on_news},
    {"join", IN(BUSY), gang_members_join},
    {"agree", IN(BUSY) | IN(DRAINING), gang_kvs_answer},
    {"waiting", IN(BUSY), gang_members_note_wait},
    {"who", IN(BUSY), gang_members_list_missing},
    {"leave", IN(BUSY), on_leave},
    {"blame", IN(BUSY), gang_task_blames},
    {"raised", IN(BUSY), gang_task_raised},
    {"unfit", IN(BUSY), on_unfit, on_unfit},
    {"exited", IN(BUSY), gang_task_exited, gang_sweep_exited},
    {"drained", IN(DRAINING), gang_task_drained, gang_sweep_drained},
};

static struct gang_seat *find_seat(const struct gang_core *core, int slot)
{
    struct gang_seat *seat = slot < 0 ? NULL : &core->seats[slot % core->seat_count];
    return seat && seat->slot == slot && seat->state != GANG_SEAT_EMPTY ? seat : NULL;
}

static void on_slot_event(struct gang_core *core, const struct gang_event *event)
{
    struct gang_seat *seat = find_seat(core, event->slot);
    if (!seat)
        return;
    if (event->kind == GANG_EVENT_AGENT_LOST)
        gang_task_lose_agent(core, seat, event->reason);
    if (event->kind == GANG_EVENT_SLOT_ENDED)
        gang_task_end_slot(core, seat, event->reason, event->preempted);
    for (size_t i = 0; event->kind == GANG_EVENT_MESSAGE && i < GANG_COUNT(messages); i++) {
        handler *handle = core->queue ? messages[i].in_sweep : messages[i].in_gang;
        if (handle && messages[i].states & 1U << seat->state &&
            gang_json_is(event->message, messages[i].type))
            handle(core, seat, event->message);
    }
}

static void on_fault(struct gang_core *core, const struct gang_event *event)
{
    struct gang_seat *seat = find_seat(core, event->slot);
    if (seat)
        seat->task.unrecorded = true;
    gang_phase_conclude(core, "failed", GANG_EXIT_ERROR, "%s", event->reason);
}

void gang_core_handle(struct gang_core *core, const struct gang_event *event)
{
    if (core->phase == GANG_FINISHED)
        return;
    core->now = event->now;
    switch (event->kind) {
    case GANG_EVENT_BEGIN:
        (core->queue ? gang_sweep_begin : gang_phase_roll_call)(core);
        break;
    case GANG_EVENT_TICK:
        gang_phase_tick(core);
        break;
    case GANG_EVENT_MESSAGE:
    case GANG_EVENT_AGENT_LOST:
    case GANG_EVENT_SLOT_ENDED:
        on_slot_event(core, event);
        break;
    case GANG_EVENT_ENGINE_BROKE:
        core->engine_broke = true;
        gang_phase_conclude(core, "failed", GANG_EXIT_ERROR, "%s", event->reason);
        break;
    case GANG_EVENT_FAULT:
        on_fault(core, event);
        break;
    case GANG_EVENT_EVICTED:
        gang_phase_conclude(core, "lost", GANG_EXIT_ERROR, "%s", event->reason);
        break;
    case GANG_EVENT_NOTE:
        gang_core_note(core, "%s", event->reason);
        break;
    case GANG_EVENT_KILL:
        gang_phase_conclude(core, "killed", GANG_EXIT_SIGNAL + event->signal, "%s", event->reason);
        if (event->at_once && core->phase == GANG_STOPPING)
            gang_phase_stop(core, true);
        break;
    }
    gang_phase_advance(core);
}

bool gang_core_take(struct gang_core *core, struct gang_action *action)
{
    if (core->actions_taken == core->action_count) {
        core->actions_taken = core->action_count = 0;
        return false;
    }
    *action = core->actions[core->actions_taken++];
    return true;
}

int64_t gang_core_deadline(const struct gang_core *core)
{
    const int64_t times[] = {core->phase_deadline, core->run_deadline, core->seat_deadline,
                             core->reminder};
    int64_t first = 0;
    for (size_t i = 0; i < GANG_COUNT(times); i++)
        if (times[i] && (!first || times[i] < first))
            first = times[i];
    return first;
}
