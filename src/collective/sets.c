/* Process sets. Each is a whole communicator, with a shared memory segment and connections of its
 * own, so the ranks outside it have nothing to do. */
#include "collective/comm.h"

#include "base/memory.h"
#include "collective/set_table.h"

static json_t *list_members(const struct gang_group *world, const struct gang_doors *all,
                            const int *ranks, int count)
{
    json_t *members = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(members, gang_member_entry(world->host_of[ranks[i]],
                                                         all[ranks[i]].network_endpoint.text,
                                                         all[ranks[i]].local_endpoint.text));
    return members;
}

int gang_set_add(int id, const int *ranks, int count, struct gang_error *error)
{
    struct gang_comm *world = gang_init(error);
    if (!world)
        return -1;
    bool is_member = false,
         is_sound = id > 0 && id < GANG_MOST_SETS && !gang_sets_get(id) && count > 0;
    for (int i = 0; i < count; i++) {
        is_member = is_member || ranks[i] == world->group.rank;
        is_sound = is_sound && ranks[i] > (i ? ranks[i - 1] : -1) && ranks[i] < world->group.size;
    }
    if (!is_sound)
        return gang_fail_as(
            error, GANG_ERROR_ARGUMENT,
            "a process set has some of the %d ranks, each once, and there are at most %d sets",
            world->group.size, GANG_MOST_SETS - 1);

    __attribute__((cleanup(gang_doors_close))) struct gang_doors doors = {-1, -1};
    struct gang_gathered all;
    if ((is_member && count > 1 && gang_doors_open(&doors, &world->group, error) < 0) ||
        gang_allgather(world, &doors, sizeof doors, GANG_UINT8, &all, error) < 0)
        return -1;
    json_auto_t *members = list_members(&world->group, all.data, ranks, count);
    free(all.data);
    const struct gang_subset subset = {&world->group, gang_sets_next_serial(), ranks, members,
                                       &doors};
    struct gang_comm *comm = is_member ? gang_comm_create(&subset, error) : NULL;
    gang_sets_put(world, id, comm);
    return is_member && !comm ? -1 : 0;
}

struct gang_comm *gang_set_find(int id, struct gang_error *error)
{
    if (id == 0)
        return gang_init(error);
    struct gang_comm *comm = gang_sets_get(id);
    if (!comm)
        gang_fail_as(error, GANG_ERROR_ARGUMENT, "this rank is not a member of the process set %d",
                     id);
    return comm;
}

bool gang_sets_have_lost_a_rank(void)
{
    return gang_sets_any_lost_a_rank(gang_comm_world());
}

void gang_set_timeouts(struct gang_comm *comm, int warning_ms, int limit_ms)
{
    if (warning_ms > 0)
        comm->group.waiter.warning_ms = warning_ms;
    if (limit_ms > 0)
        comm->group.agent.stall_ms = limit_ms;
}
