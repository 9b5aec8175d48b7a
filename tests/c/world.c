#include "world.h"

#include "check.h"

#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "spec/sweep.h"

enum {
    STEPS_PER_TASK = 5000, /* in which a run must end */
};

static int roll(struct world *world, int limit)
{
    return random_below(&world->seed, limit);
}

static bool goes_wrong(struct world *world, int odds)
{
    bool does = world->faults_left > 0 && roll(world, odds) == 0;
    world->faults_left -= does;
    return does;
}

/* As an agent's uplink does. It takes over `head`. */
static void say(struct world *world, int id, json_t *head)
{
    const struct slot *slot = &world->slots[id];
    gang_transcript_note_report(slot->transcript, &(struct gang_frame){head}, slot->is_unheard);
    if (slot->is_unheard)
        json_decref(head);
    else
        rig_say(&world->rig, id, head);
}

static void end_task(struct world *world, struct slot *slot)
{
    json_object_del(world->tasks, slot->task);
    json_object_del(world->ranks, slot->rank);
    slot->task[0] = slot->rank[0] = '\0';
}

static void claim(json_t *holders, const char *what, char *own, size_t room)
{
    if (json_object_get(holders, what))
        fail_msg("two live tasks have %s", what);
    snprintf(own, room, "%s", what);
    if (*what)
        json_object_set(holders, what, json_true());
}

static void start_task(struct world *world, int id, const struct gang_message_start *order)
{
    struct slot *slot = &world->slots[id];
    assert_int_equal(slot->state, IDLE);
    const char *task = order->task;
    const char *rank = world->rig.job->sweep ? "" : gang_json_text(order->env, "GANGLINE_RANK");
    claim(world->tasks, task, slot->task, sizeof slot->task);
    claim(world->ranks, rank, slot->rank, sizeof slot->rank);
    slot->state = RUNNING;
    slot->told_to_stop = slot->has_drained = false;
    say(world, id, GANG_MESSAGE(started));
}

static void answer_probe(struct world *world, int id, const struct gang_message_probe *order)
{
    json_auto_t *results = json_array();
    json_auto_t *reached = json_pack("[bb]", false, !goes_wrong(world, 4 * world->fault_odds));
    for (size_t i = 0; i < json_array_size(order->targets); i++)
        json_array_append(results, reached);
    say(world, id, GANG_MESSAGE(probed, .round = order->round, .results = results));
}

static void grant(struct world *world, int id)
{
    for (; world->count <= id; world->count++) {
        world->slots = gang_grow(world->slots, (size_t)world->count, sizeof *world->slots);
        world->slots[world->count] = (struct slot){UNASKED};
    }
    assert_int_equal(world->slots[id].state, UNASKED);
    world->slots[id].state = STARTING;
    world->slots[id].transcript = gang_transcript_create();
    world->lively = gang_grow(world->lively, (size_t)world->lively_count, sizeof *world->lively);
    world->lively[world->lively_count++] = id;
}

/* No rank is listed twice, and the receiver is one of those listed. */
static void check_members(struct world *world, const struct gang_message_members *list)
{
    size_t count = json_array_size(list->members);
    assert_int_equal(json_array_size(list->ranks), count);
    assert_in_range(list->rank, 0, count - 1);
    if (list->rank > 0)
        return;
    json_auto_t *all = json_copy(list->ranks), *seen = json_object();
    json_array_extend(all, list->coming);
    for (size_t i = 0; i < json_array_size(all); i++) {
        GANG_AUTO_FREE char *rank =
            gang_format("%d", (int)json_integer_value(json_array_get(all, i)));
        assert_null(json_object_get(seen, rank));
        json_object_set(seen, rank, json_true());
    }
    if (list->is_ending)
        return;
    bool is_next = world->generation && list->generation == world->generation + 1;
    world->has_grown |= is_next && count > world->member_count;
    world->has_shrunk |= is_next && count < world->member_count;
    world->generation = list->generation;
    world->member_count = count;
}

static void collect(void *owner, const struct gang_frame *frame)
{
    json_array_append_new(owner, frame->head);
}

static void take_adoption(struct world *world, int id, const struct gang_message_adopted *adopted)
{
    json_auto_t *replayed = json_array();
    bool drains_again = adopted->task && world->slots[id].has_drained;
    world->slots[id].is_unheard = false;
    gang_transcript_replay(world->slots[id].transcript, adopted, collect, replayed);
    for (size_t i = 0; i < json_array_size(replayed); i++)
        rig_say(&world->rig, id, json_incref(json_array_get(replayed, i)));
    if (drains_again)
        rig_drained(&world->rig, id);
}

static void obey(struct world *world, struct gang_action action, const struct gang_message *order)
{
    int id = action.slot;
    if (action.kind == GANG_ACTION_START_SLOT) {
        grant(world, id);
        return;
    }
    assert_in_range(id, 0, world->count - 1);
    struct slot *slot = &world->slots[id];
    if (order->type == GANG_MESSAGE_MEMBERS)
        check_members(world, &order->members);
    if (order->type == GANG_MESSAGE_START)
        json_object_set_new(world->launches, order->start.task,
                            json_pack("{si si si}", "slot", id, "attempt", order->start.attempt,
                                      "rank", order->start.membership.rank));
    if (slot->transcript && slot->state < ENDING && !slot->is_deaf)
        gang_transcript_note_order(slot->transcript, order);
    if (action.kind == GANG_ACTION_STOP_SLOT) {
        /* A gang must wait until the engine has ended the task, if the engine ever does. A sweep
         * need not, since it takes nothing more from that agent. */
        if (slot->is_forgotten || world->rig.job->sweep)
            end_task(world, slot);
        slot->state = GANG_MAX(slot->state, ENDING);
    } else if (slot->state >= ENDING || slot->is_deaf) {
        return;
    } else if (order->type == GANG_MESSAGE_RELEASE) {
        assert_int_equal(slot->state, IDLE);
        slot->state = ENDING;
    } else if (order->type == GANG_MESSAGE_START) {
        start_task(world, id, &order->start);
    } else if (order->type == GANG_MESSAGE_STOP) {
        slot->told_to_stop = true;
    } else if (order->type == GANG_MESSAGE_ADOPTED) {
        take_adoption(world, id, &order->adopted);
    } else if (order->type == GANG_MESSAGE_PROBE) {
        answer_probe(world, id, &order->probe);
    }
}

static void obey_next(struct world *world)
{
    /* It is copied, since the rig's orders move when the core answers what the agent does. */
    struct rig_order order = world->rig.orders[world->obeyed];
    world->rig.orders[world->obeyed++].action.body = NULL;
    obey(world, order.action, &order.message);
    json_decref(order.action.body);
}

/* Any message that a running task may cause. */
static json_t *make_chatter(struct world *world)
{
    int number = roll(world, 8);
    json_auto_t *values = json_pack("{si}", "loss", number);
    double idle_seconds = goes_wrong(world, world->fault_odds) ? 3600 : 0;
    json_auto_t *needs = json_pack("[i]", number);
    switch (roll(world, 11)) {
    case 0:
    case 8:
    case 9:
        return GANG_MESSAGE(join);
    case 10:
        return GANG_MESSAGE(standing, .needs = needs, .is_rigid = roll(world, 100) == 0,
                            .steps_aside = roll(world, 8) == 0, .quits = roll(world, 8) == 0);
    case 1:
        return GANG_MESSAGE(leave);
    case 2:
        return GANG_MESSAGE(who);
    case 3:
        return GANG_MESSAGE(blame, .rank = number);
    case 4:
        return GANG_MESSAGE(metrics, .values = values);
    case 5:
        return GANG_MESSAGE(raised);
    case 6:
        return GANG_MESSAGE(sample, .idle_seconds = idle_seconds);
    default:
        return GANG_MESSAGE(waiting);
    }
}

static void chatter(struct world *world, int id)
{
    say(world, id, make_chatter(world));
}

static void exit_task(struct world *world, int id)
{
    struct slot *slot = &world->slots[id];
    slot->state = DRAINING;
    int code = goes_wrong(world, world->fault_odds / 2) ? 3 : 0;
    json_auto_t *values = json_pack("{si}", "value_bytes", 1);
    if (code == 0 && !slot->told_to_stop)
        say(world, id, GANG_MESSAGE(outcome, .values = values));
    say(world, id,
        GANG_MESSAGE(exited, .exit_code = slot->told_to_stop ? 143 : code, .cause = "exited",
                     .stopped = slot->told_to_stop));
}

/* Takes the slot's next step. False if it has none to take. */
static bool move(struct world *world, int id)
{
    struct slot *slot = &world->slots[id];
    if (slot->is_deaf && slot->state != ENDING)
        return false;
    if (slot->state == ENDING && !slot->is_forgotten) {
        slot->state = ENDED;
        end_task(world, slot);
        rig_end_slot(&world->rig, id, goes_wrong(world, 4));
    } else if (slot->is_orphan && slot->state < ENDING && roll(world, 2)) {
        slot->is_orphan = false;
        rig_say(&world->rig, id, gang_transcript_sum_up(slot->transcript));
    } else if (slot->state == STARTING) {
        if (world->chattiness && world->obeyed == world->rig.order_count && goes_wrong(world, 4))
            world->was_slow |= rig_tick(&world->rig); /* the others may start without it */
        GANG_AUTO_FREE char *host = gang_format("%d", roll(world, world->host_count));
        slot->state = IDLE;
        rig_hello(&world->rig, id, host);
    } else if (slot->state == RUNNING &&
               (slot->told_to_stop || !gang_text_starts(slot->task, "ps"))) {
        (roll(world, 2 + world->chattiness) ? chatter : exit_task)(world, id);
    } else if (slot->state == DRAINING) {
        slot->state = IDLE;
        slot->has_drained = true;
        end_task(world, slot);
        say(world, id, GANG_MESSAGE(drained));
    } else {
        return slot->is_orphan && slot->state < ENDING;
    }
    return true;
}

static void harm_slot(struct world *world, int id)
{
    struct slot *slot = &world->slots[id];
    struct rig *rig = &world->rig;
    int kind = roll(world, 6);
    if (slot->state == ENDED) { /* it is heard from again */
        rig_hello(rig, id, "ghost");
        rig_exited(rig, id, 9, false);
        rig_drained(rig, id);
        rig_end_slot(rig, id, false);
    } else if (slot->state == UNASKED || slot->state == ENDING) {
        return;
    } else if (kind == 0) { /* the engine cannot start it, or takes it away */
        slot->state = ENDING;
        slot->is_forgotten = false;
    } else if (kind == 1 && slot->state != STARTING) {
        slot->is_deaf = true;
        rig_handle(rig, (struct gang_event){GANG_EVENT_AGENT_LOST, .slot = id, .reason = "gone"});
    } else if (kind == 2 || kind == 3) {
        slot->is_deaf = world->was_slow = true;
        slot->is_forgotten = kind == 3;
    } else if (slot->state != STARTING) { /* the engine has started it twice */
        rig_hello(rig, id, "ghost");
    }
}

static void harm_run(struct world *world)
{
    static const unsigned kinds[] = {GANG_EVENT_KILL, GANG_EVENT_ENGINE_BROKE, GANG_EVENT_FAULT,
                                     GANG_EVENT_EVICTED};
    struct gang_event event = {kinds[roll(world, GANG_COUNT(kinds))], .reason = "by the world",
                               .signal = 15, .at_once = roll(world, 2)};
    for (int id = 0; event.kind == GANG_EVENT_ENGINE_BROKE && id < world->count; id++)
        world->slots[id].is_forgotten = true;
    rig_handle(&world->rig, event);
}

/* The engine ends a slot that the record does not name, and its number may be used again. */
static void forget_slot(struct world *world, int id)
{
    end_task(world, &world->slots[id]);
    gang_transcript_destroy(world->slots[id].transcript);
    world->slots[id] = (struct slot){UNASKED};
}

/* A faulty failover loses the journal's last events, and orders that were on their way. */
static void fail_over(struct world *world)
{
    struct rig *rig = &world->rig;
    bool is_faulty = goes_wrong(world, 2);
    while (!is_faulty && world->obeyed < rig->order_count)
        obey_next(world);
    if (rig->finished)
        return;
    world->failovers_left--;
    world->obeyed = 0;
    world->lively_count = world->generation = 0;
    json_object_clear(world->launches);
    rig_fail_over(rig, is_faulty ? (size_t)roll(world, 6) : 0);
    for (int id = 0; id < world->count; id++) {
        const struct gang_past_seat *seat = &rig->past->seats[id % rig->past->seat_count];
        struct slot *slot = &world->slots[id];
        if (seat->slot != id || !gang_past_has_agent(seat)) {
            forget_slot(world, id);
            continue;
        }
        if (slot->state == ENDED)
            slot->state = ENDING; /* the engine says so again */
        slot->is_orphan = slot->is_unheard = true;
        world->lively =
            gang_grow(world->lively, (size_t)world->lively_count, sizeof *world->lively);
        world->lively[world->lively_count++] = id;
    }
}

/* Moves some slot. False if none can. */
static bool move_any(struct world *world)
{
    for (int untried = world->lively_count; untried > 0; untried--) {
        int *place = &world->lively[roll(world, untried)];
        int id = *place;
        if (move(world, id))
            return true;
        *place = world->lively[untried - 1];
        world->lively[untried - 1] =
            world->slots[id].state == ENDED ? world->lively[--world->lively_count] : id;
    }
    return false;
}

/* The reliable channel, which is not in the core, notices an agent's silence. */
static bool notice_silence(struct world *world)
{
    for (int id = 0; id < world->count; id++) {
        const struct slot *slot = &world->slots[id];
        if (slot->is_deaf && slot->state > STARTING && slot->state < ENDING) {
            rig_handle(&world->rig,
                       (struct gang_event){GANG_EVENT_AGENT_LOST, .slot = id, .reason = "silent"});
            return true;
        }
    }
    return false;
}

static void take_step(struct world *world)
{
    struct rig *rig = &world->rig;
    bool has_order = world->obeyed < rig->order_count;
    if (world->failovers_left && roll(world, 2 * world->fault_odds) == 0) {
        fail_over(world);
    } else if (has_order && roll(world, 2)) {
        obey_next(world);
    } else if (world->count && goes_wrong(world, world->fault_odds)) {
        int kind = roll(world, 20);
        if (kind == 0)
            harm_run(world);
        else if (kind < 3 && !has_order)
            world->was_slow |= rig_tick(rig);
        else
            harm_slot(world, roll(world, world->count));
    } else if (!move_any(world) && !has_order) {
        bool waits = roll(world, 2) ? rig_tick(rig) || notice_silence(world)
                                    : notice_silence(world) || rig_tick(rig);
        if (!waits)
            fail_msg("the core waits with no deadline, and nothing is left to happen");
    }
}

void world_run(struct world *world)
{
    world->tasks = json_object();
    world->ranks = json_object();
    world->launches = json_object();
    const struct gang_job *job = world->rig.job;
    int64_t tasks =
        gang_job_task_count(job) + (job->sweep ? (int)json_array_size(job->sweep->trials) : 0);
    for (int64_t step = 0; !world->rig.finished; step++) {
        assert_true(step < tasks * STEPS_PER_TASK);
        take_step(world);
    }
    while (world->obeyed < world->rig.order_count)
        obey_next(world);
}

void world_close(struct world *world)
{
    rig_close(&world->rig);
    json_decref(world->tasks);
    json_decref(world->ranks);
    json_decref(world->launches);
    for (int id = 0; id < world->count; id++)
        gang_transcript_destroy(world->slots[id].transcript);
    free(world->slots);
    free(world->lively);
}
