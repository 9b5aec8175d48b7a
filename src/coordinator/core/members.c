#include "coordinator/core/members.h"

#include "base/memory.h"
#include "base/text.h"

/* The generation is 0 for receivers that have yet to join one. */
static json_t *announce(const struct gang_seat *gone, int generation, const char *reason, bool lost)
{
    int rank = generation ? gone->task.member : gone->rank;
    GANG_AUTO_FREE char *text = gang_format(
        "rank %d (%s on %s) %s", rank, gang_seat_name(gone).text, gang_seat_host(gone), reason);
    return GANG_MESSAGE(left, .generation = generation, .rank = rank, .text = text, .lost = lost);
}

static void withdraw(struct gang_core *core, struct gang_seat *seat)
{
    if (!seat->task.joining)
        return;
    json_decref(seat->task.joining);
    seat->task.joining = NULL;
    core->joining_count--;
}

void gang_members_refuse_joiners(struct gang_core *core, const struct gang_seat *gone)
{
    if (!core->joining_count)
        return;
    GANG_AUTO_FREE char *reason = gang_format("%s without joining", gone->task.outcome.cause);
    json_auto_t *notice = announce(gone, 0, reason, true);
    for (int rank = 0; rank < core->size; rank++) {
        struct gang_seat *seat = core->by_rank[rank];
        if (seat->task.joining)
            gang_seat_send(core, seat, json_incref(notice));
        withdraw(core, seat);
    }
}

/* The ranks of the last generation come first, so that rank 0 has the state that the others need.
 */
static json_t *list_members(struct gang_core *core)
{
    json_t *members = json_array();
    for (int is_newcomer = 0; is_newcomer <= 1; is_newcomer++) {
        for (int rank = 0; rank < core->size; rank++) {
            struct gang_seat *seat = core->by_rank[rank];
            if (!seat->task.joining || seat->task.joined == is_newcomer)
                continue;
            seat->task.member = (int)json_array_size(members);
            json_array_append(members, seat->task.joining);
        }
    }
    return members;
}

void gang_members_regroup(struct gang_core *core)
{
    if (core->joining_count == 0 || core->joining_count < core->size - core->ranks_dropped)
        return;
    json_auto_t *members = list_members(core);
    core->generation++;
    gang_core_forget_lost_leader(core);
    core->anyone_left = core->anyone_lost = false;
    for (int rank = 0; rank < core->size; rank++) {
        struct gang_seat *seat = core->by_rank[rank];
        if (!seat->task.joining)
            continue;
        seat->task.generation = core->generation;
        seat->task.joined = true;
        seat->task.asked = false;
        seat->task.round = 0;
        withdraw(core, seat);
        gang_seat_send(core, seat,
                       GANG_MESSAGE(members, .generation = core->generation,
                                    .rank = seat->task.member, .members = members));
    }
}

struct gang_seat *gang_members_find(const struct gang_core *core, int member)
{
    if (member < 0 || member >= core->size)
        return NULL;
    for (int rank = 0; rank < core->size; rank++) {
        struct gang_seat *seat = core->by_rank[(member + rank) % core->size];
        if (!seat->task.dropped && (seat->task.joined ? seat->task.member : seat->rank) == member)
            return seat;
    }
    return NULL;
}

void gang_members_join(struct gang_core *core, struct gang_seat *seat,
                       const struct gang_message_join *message)
{
    if (seat->rank < 0 || seat->task.joining)
        return;
    seat->task.joining =
        gang_member_entry(core->hosts[seat->host].group, message->network, message->local);
    seat->task.asked = true;
    core->joining_count++;
    gang_members_regroup(core);
    for (int rank = 0; core->ranks_done && rank < core->size; rank++)
        if (core->by_rank[rank]->task.done && !core->by_rank[rank]->task.dropped)
            gang_members_refuse_joiners(core, core->by_rank[rank]);
}

void gang_members_note_wait(struct gang_core *core, struct gang_seat *seat,
                            const struct gang_message_waiting *message)
{
    seat->task.round = message->round;
}

void gang_members_list_missing(struct gang_core *core, struct gang_seat *seat)
{
    struct gang_list missing = {0};
    for (int rank = 0; rank < core->size; rank++) {
        const struct gang_seat *other = core->by_rank[rank];
        bool has_come =
            seat->task.joining ? other->task.asked : other->task.round == seat->task.round;
        if (has_come || other->task.dropped)
            continue;
        gang_list_add(&missing, "rank %d (%s on %s)",
                      other->task.generation ? other->task.member : rank,
                      gang_seat_name(other).text, gang_seat_host(other));
    }
    gang_seat_send(core, seat, GANG_MESSAGE(missing, .text = gang_list_text(&missing)));
}

void gang_members_leave(struct gang_core *core, struct gang_seat *seat, const char *reason,
                        bool lost)
{
    withdraw(core, seat);
    int generation = seat->task.generation;
    seat->task.generation = 0;
    if (!generation)
        return;

    /* Peers on other hosts see its sockets close. They are told of the first to go, so that all
     * name the same cause, and of the first to be lost. Telling all of all would be quadratic. */
    bool everyone = lost ? !core->anyone_lost : !core->anyone_left;
    core->anyone_left = true;
    core->anyone_lost = core->anyone_lost || lost;
    json_auto_t *notice = announce(seat, generation, reason, lost);
    for (int rank = 0; rank < core->size; rank++) {
        const struct gang_seat *other = core->by_rank[rank];
        if (other->task.generation == generation && (everyone || other->host == seat->host))
            gang_seat_send(core, other, json_incref(notice));
    }
}
