/* Process sets. Each is a whole communicator, with a shared memory segment and connections of its
 * own, so the ranks outside it have nothing to do. */
#include "collective/comm.h"

#include "base/memory.h"

#include <stdatomic.h>

enum {
    MOST_SETS = 1024
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct gang_comm *sets[MOST_SETS]; /* the first is the world, once there is another */
static atomic_int end;                    /* of those that may be in use */
static uint64_t serial;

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
    bool is_member = false, is_sound = id > 0 && id < MOST_SETS && !sets[id] && count > 0;
    for (int i = 0; i < count; i++) {
        is_member = is_member || ranks[i] == world->group.rank;
        is_sound = is_sound && ranks[i] > (i ? ranks[i - 1] : -1) && ranks[i] < world->group.size;
    }
    if (!is_sound)
        return gang_fail_as(
            error, GANG_ERROR_ARGUMENT,
            "a process set has some of the %d ranks, each once, and there are at most %d sets",
            world->group.size, MOST_SETS - 1);

    __attribute__((cleanup(gang_doors_close))) struct gang_doors doors = {-1, -1};
    struct gang_gathered all;
    if ((is_member && count > 1 &&
         gang_doors_open(&doors, world->group.agent.address.text, error) < 0) ||
        gang_allgather(world, &doors, sizeof doors, GANG_UINT8, &all, error) < 0)
        return -1;
    json_auto_t *members = list_members(&world->group, all.data, ranks, count);
    free(all.data);
    const struct gang_subset subset = {&world->group, ++serial, ranks, members, &doors};
    struct gang_comm *comm = is_member ? gang_comm_create(&subset, error) : NULL;
    pthread_mutex_lock(&lock);
    sets[0] = world;
    sets[id] = comm;
    end = GANG_MAX(end, id + 1);
    pthread_mutex_unlock(&lock);
    return is_member && !comm ? -1 : 0;
}

void gang_set_remove(int id)
{
    if (id <= 0 || id >= MOST_SETS)
        return;
    pthread_mutex_lock(&lock);
    struct gang_comm *comm = sets[id];
    sets[id] = NULL;
    pthread_mutex_unlock(&lock);
    if (comm)
        gang_comm_destroy(comm, NULL);
}

struct gang_comm *gang_set_find(int id, struct gang_error *error)
{
    if (id == 0)
        return gang_init(error);
    pthread_mutex_lock(&lock);
    struct gang_comm *comm = id > 0 && id < MOST_SETS ? sets[id] : NULL;
    pthread_mutex_unlock(&lock);
    if (!comm)
        gang_fail_as(error, GANG_ERROR_ARGUMENT, "this rank is not a member of the process set %d",
                     id);
    return comm;
}

void gang_sets_help_others(const struct gang_comm *own)
{
    if (end == 0)
        return;
    pthread_mutex_lock(&lock);
    for (int id = 0; id < end; id++) {
        if (sets[id] && sets[id] != own) {
            pthread_mutex_lock(&sets[id]->lock);
            gang_comm_help(sets[id]);
            pthread_mutex_unlock(&sets[id]->lock);
        }
    }
    pthread_mutex_unlock(&lock);
}

static bool has_lost_a_rank(struct gang_comm *comm)
{
    if (!comm)
        return false;
    pthread_mutex_lock(&comm->lock);
    bool result = comm->broken && comm->failure.code == GANG_ERROR_PEER;
    pthread_mutex_unlock(&comm->lock);
    return result;
}

bool gang_sets_have_lost_a_rank(void)
{
    bool result = has_lost_a_rank(gang_comm_world());
    pthread_mutex_lock(&lock);
    for (int id = 1; id < end; id++)
        result = result || has_lost_a_rank(sets[id]);
    pthread_mutex_unlock(&lock);
    return result;
}

void gang_set_timeouts(struct gang_comm *comm, int warning_ms, int limit_ms)
{
    if (warning_ms > 0)
        comm->group.waiter.warning_ms = warning_ms;
    if (limit_ms > 0)
        comm->group.agent.stall_ms = limit_ms;
}

void gang_sets_close(void)
{
    for (int id = 1; id < end; id++)
        gang_set_remove(id);
    end = 0;
    serial = 0;
}

void gang_sets_disown(void)
{
    pthread_mutex_init(&lock, NULL);
    for (int id = 1; id < end; id++)
        if (sets[id])
            gang_comm_disown(sets[id]);
}
