#include "collective/set_table.h"

#include "base/memory.h"

#include <stdatomic.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct gang_comm *sets[GANG_MOST_SETS]; /* the first is the world, once there is another */
static atomic_int end;                         /* of those that may be in use */
static uint64_t serial;

void gang_sets_put(struct gang_comm *world, int id, struct gang_comm *comm)
{
    pthread_mutex_lock(&lock);
    sets[0] = world;
    sets[id] = comm;
    end = GANG_MAX(end, id + 1);
    pthread_mutex_unlock(&lock);
}

struct gang_comm *gang_sets_get(int id)
{
    if (id <= 0 || id >= GANG_MOST_SETS)
        return NULL;
    pthread_mutex_lock(&lock);
    struct gang_comm *comm = sets[id];
    pthread_mutex_unlock(&lock);
    return comm;
}

uint64_t gang_sets_next_serial(void)
{
    return ++serial;
}

void gang_set_remove(int id)
{
    if (id <= 0 || id >= GANG_MOST_SETS)
        return;
    pthread_mutex_lock(&lock);
    struct gang_comm *comm = sets[id];
    sets[id] = NULL;
    pthread_mutex_unlock(&lock);
    if (comm)
        gang_comm_destroy(comm, NULL);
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

static bool has_lost_a_rank(struct gang_comm *comm)
{
    if (!comm)
        return false;
    pthread_mutex_lock(&comm->lock);
    bool result = comm->broken && comm->failure.code == GANG_ERROR_PEER;
    pthread_mutex_unlock(&comm->lock);
    return result;
}

bool gang_sets_any_lost_a_rank(struct gang_comm *world)
{
    bool result = has_lost_a_rank(world);
    pthread_mutex_lock(&lock);
    for (int id = 1; id < end; id++)
        result = result || has_lost_a_rank(sets[id]);
    pthread_mutex_unlock(&lock);
    return result;
}
