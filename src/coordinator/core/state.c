#include "coordinator/core/state.h"

#include "base/json.h"
#include "base/memory.h"

#include <stdarg.h>

void gang_core_act(struct gang_core *core, struct gang_action action)
{
    core->actions = gang_grow(core->actions, core->action_count, sizeof action);
    core->actions[core->action_count++] = action;
}

void gang_core_record(struct gang_core *core, json_t *event)
{
    gang_core_act(core, (struct gang_action){.kind = GANG_ACTION_RECORD, .body = event});
}

void gang_core_record_for_successor(struct gang_core *core, json_t *event)
{
    if (core->job->timeouts.failover)
        gang_core_record(core, event);
    else
        json_decref(event);
}

void gang_core_note(struct gang_core *core, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    gang_core_record(core, json_pack("{ss so}", "event", "note", "text", gang_json_string(text)));
}

void gang_seat_send(struct gang_core *core, const struct gang_seat *seat, json_t *message)
{
    gang_core_act(
        core, (struct gang_action){.kind = GANG_ACTION_SEND, .slot = seat->slot, .body = message});
}

void gang_seat_record(struct gang_core *core, const struct gang_seat *seat, const char *kind,
                      json_t *fields)
{
    json_t *event = json_pack("{ss ss si}", "event", kind, "task", gang_seat_name(seat).text,
                              "attempt", seat->task.attempt);
    json_object_update_missing_new(event, fields);
    json_object_del(event, "type");
    gang_core_record(core, event);
}

void gang_core_enter(struct gang_core *core, enum gang_phase phase, int64_t limit_ms)
{
    core->phase = phase;
    core->phase_deadline = limit_ms ? core->now + limit_ms : 0;
    core->reminder = core->seat_deadline = core->quorum_time = 0;
}

struct gang_seat *gang_seat_of_slot(const struct gang_core *core, int slot)
{
    struct gang_seat *seat = slot < 0 ? NULL : &core->seats[slot % core->seat_count];
    return seat && seat->slot == slot && seat->state != GANG_SEAT_EMPTY ? seat : NULL;
}

void gang_seat_move(struct gang_core *core, struct gang_seat *seat, enum gang_seat_state state)
{
    core->counts[seat->state]--;
    core->counts[state]++;
    seat->state = state;
}

void gang_core_forget_lost_leader(struct gang_core *core)
{
    free(core->lost_leader.text);
    core->lost_leader.text = NULL;
}

void gang_seat_set_agent(struct gang_seat *seat, const struct gang_message_hello *hello)
{
    if (seat->agent)
        json_decref(seat->agent->json);
    free(seat->agent);
    seat->agent = NULL;
    if (!hello)
        return;
    seat->agent = gang_allocate(1, sizeof *seat->agent);
    *seat->agent = *hello;
    json_incref(hello->json);
}

void gang_seat_forget_task(struct gang_seat *seat)
{
    json_decref(seat->task.joining);
    json_decref(seat->task.needs);
    json_decref(seat->task.report);
    free(seat->task.stall);
    seat->task = (struct gang_task){0};
}

void gang_seat_request(struct gang_core *core, struct gang_seat *seat)
{
    gang_seat_set_agent(seat, NULL);
    seat->slot += core->seat_count;
    seat->forced = seat->is_loss_free = false;
    gang_seat_move(core, seat, GANG_SEAT_REQUESTED);
    gang_core_act(core, (struct gang_action){GANG_ACTION_START_SLOT, seat->slot, seat->role});
}

void gang_seat_vacate(struct gang_core *core, struct gang_seat *seat)
{
    gang_seat_move(core, seat, GANG_SEAT_VACATING);
    seat->forced = true;
    gang_core_act(core, (struct gang_action){.kind = GANG_ACTION_STOP_SLOT, .slot = seat->slot});
}

void gang_seat_vacated(struct gang_core *core, struct gang_seat *seat)
{
    gang_seat_move(core, seat, GANG_SEAT_EMPTY);
    gang_core_record_for_successor(core,
                                   json_pack("{ss si}", "event", "vacated", "slot", seat->slot));
}

void gang_seat_release(struct gang_core *core, struct gang_seat *seat)
{
    if (seat->state == GANG_SEAT_REQUESTED)
        gang_seat_vacate(core, seat);
    if (seat->state == GANG_SEAT_IDLE) {
        gang_seat_send(core, seat, GANG_MESSAGE(release));
        gang_seat_move(core, seat, GANG_SEAT_VACATING);
    }
}

void gang_seat_stop_task(struct gang_core *core, const struct gang_seat *seat, bool at_once)
{
    int64_t grace_ms = at_once ? 0 : core->job->timeouts.grace;
    if (seat->state == GANG_SEAT_BUSY || seat->state == GANG_SEAT_DRAINING)
        gang_seat_send(core, seat, GANG_MESSAGE(stop, .grace_ms = grace_ms));
}

int64_t gang_core_start_limit(const struct gang_core *core)
{
    bool is_restart = core->attempt > 0 && !core->queue;
    return core->job->timeouts.start + (is_restart ? core->job->timeouts.pause : 0);
}

int64_t gang_core_stop_limit(const struct gang_core *core)
{
    return core->job->timeouts.grace + GANG_TIMEOUT_MS;
}

void gang_seat_set_timeout(struct gang_core *core, struct gang_seat *seat, int64_t ms)
{
    seat->deadline = ms ? core->now + ms : 0;
    if (ms && (!core->seat_deadline || seat->deadline < core->seat_deadline))
        core->seat_deadline = seat->deadline;
}

bool gang_seat_is_in_pod(const struct gang_seat *seat)
{
    return seat->agent && seat->agent->pod;
}

/* A pod's are dealt by its node, even where pods share the node's network and so are one host. */
bool gang_seat_has_own_gpus(const struct gang_seat *seat)
{
    return json_array_size(seat->gpus) > 0 ||
           (gang_seat_is_in_pod(seat) && gang_role_gpus(seat->role) > 0);
}

bool gang_seat_is_live(const struct gang_seat *seat)
{
    return seat->state >= GANG_SEAT_IDLE && seat->state < GANG_SEAT_VACATING;
}

struct gang_label gang_seat_name(const struct gang_seat *seat)
{
    struct gang_label name;
    if (seat->sweep.trial >= 0)
        snprintf(name.text, sizeof name.text, "trial:%d", seat->sweep.trial);
    else if (seat->in_sweep)
        snprintf(name.text, sizeof name.text, "slot:%d", seat->slot);
    else
        snprintf(name.text, sizeof name.text, "%s:%d", seat->role->name, seat->index);
    return name;
}

const char *gang_seat_host(const struct gang_seat *seat)
{
    return seat->agent ? seat->agent->host : "no host";
}

int gang_seat_port(const struct gang_seat *seat, size_t which)
{
    return seat->agent ? (int)json_integer_value(json_array_get(seat->agent->ports, which)) : 0;
}

const char *gang_seat_address(const struct gang_core *core, const struct gang_seat *seat)
{
    if (seat->host < 0 || !core->hosts[seat->host].address)
        return "0.0.0.0";
    return gang_json_text(core->hosts[seat->host].address, "address");
}
