#include "coordinator/core/assign.h"

#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "coordinator/core/divide_devices.h"

#include <math.h>

/* Each gives a new value, which is equal for agents that share the thing that it is named for. */
typedef json_t *sharing_key(const struct gang_message_hello *agent);

static json_t *host_key(const struct gang_message_hello *agent)
{
    return json_pack("[ss]", agent->network, agent->host);
}

static json_t *cpu_pool_key(const struct gang_message_hello *agent)
{
    return json_pack("[sOI]", agent->kernel, agent->cpus, (json_int_t)agent->quota_group);
}

static json_t *gpu_pool_key(const struct gang_message_hello *agent)
{
    return json_pack("[sOI]", agent->kernel, agent->gpus, (json_int_t)agent->gpu_devices);
}

/* An object whose values are arrays of the positions in `order` of the seats whose agents have the
 * same key. Its entries are in the order of their first seats. */
static json_t *group_seats(struct gang_seat *const *order, int count, sharing_key *key_of)
{
    json_t *groups = json_object();
    GANG_AUTO_BUFFER struct gang_buffer key = {0};
    for (int i = 0; i < count; i++) {
        json_auto_t *values = key_of(order[i]->agent);
        gang_buffer_clear(&key);
        gang_json_append(&key, values);
        if (!json_object_get(groups, gang_buffer_text(&key)))
            json_object_set_new(groups, key.data, json_array());
        json_array_append_new(json_object_get(groups, key.data), json_integer(i));
    }
    return groups;
}

static struct gang_seat *member(struct gang_seat *const *order, const json_t *group, size_t i)
{
    return order[json_integer_value(json_array_get(group, i))];
}

/* Numbers the hosts, starting with rank 0's. */
static void find_hosts(struct gang_core *core)
{
    const struct gang_role *leader = gang_job_leader(core->job);
    int placed = 0;
    for (int pass = 0; pass < 2; pass++)
        GANG_EACH_SEAT(core, seat)
            if ((seat->role == leader) == (pass == 0))
                core->by_index[placed++] = seat;

    json_auto_t *groups = group_seats(core->by_index, core->seat_count, host_key);
    const char *key;
    const json_t *group;
    json_object_foreach(groups, key, group) {
        for (size_t i = 0; i < json_array_size(group); i++)
            member(core->by_index, group, i)->host = core->host_count;
        core->hosts[core->host_count++].prober = member(core->by_index, group, 0);
    }
}

static int by_role_then_host(const void *left, const void *right)
{
    const struct gang_seat *a = *(struct gang_seat *const *)left;
    const struct gang_seat *b = *(struct gang_seat *const *)right;
    if (a->role != b->role)
        return a->role < b->role ? -1 : 1;
    return a->host != b->host ? a->host - b->host : (int)(a - b);
}

void gang_assign_ranks(struct gang_core *core)
{
    find_hosts(core);
    qsort(core->by_index, (size_t)core->seat_count, sizeof *core->by_index, by_role_then_host);
    struct gang_seat **next = core->by_index;
    for (int i = 0; i < core->job->role_count; i++) {
        int first_rank = gang_job_first_rank(core->job, &core->job->roles[i]);
        for (int index = 0; index < core->job->roles[i].replicas; index++) {
            struct gang_seat *seat = *next++;
            seat->index = index;
            seat->local_rank = -1;
            seat->rank = first_rank < 0 ? -1 : first_rank + index;
            if (seat->rank >= 0)
                core->by_rank[seat->rank] = seat;
        }
    }

    int groups = 0;
    for (int rank = 0; rank < core->size; rank++) {
        struct gang_host *host = &core->hosts[core->by_rank[rank]->host];
        if (host->ranks == 0)
            host->group = groups++;
        core->by_rank[rank]->local_rank = host->ranks++;
    }
}

static struct gang_claim claim_of(const struct gang_role *role)
{
    return (struct gang_claim){.cpus = role->cpus,
                               .gpus = gang_role_gpus(role),
                               .ranked = !role->service,
                               .observer = gang_role_is(role, GANG_OBSERVES)};
}

static bool is_in_pod(const struct gang_seat *seat)
{
    return seat->agent->pod != NULL;
}

/* Takes over the CPUs of a claim, one of `count`. But where the engine grants a number of CPUs and
 * does not say which, it gives the others to work that we know nothing of. No task is pinned there.
 */
static void take_cpus(struct gang_seat *seat, struct gang_claim *claim, int count)
{
    int granted = seat->agent->granted_cpus;
    double limit = seat->agent->quota;
    if (is_in_pod(seat))
        granted = claim->threads;
    seat->crowded = count > 1 && !claim->own_cpus;
    seat->cpus = granted ? NULL : json_incref(claim->own_cpus);
    seat->threads = claim->threads;
    if (granted)
        seat->threads = claim->cpus > 0 ? (int)ceil(claim->cpus) : granted;
    if (is_in_pod(seat) && limit > 0)
        seat->threads = (int)ceil(limit);
}

static int refuse_gpus(const struct gang_seat *seat, struct gang_error *error)
{
    int64_t count = (int64_t)json_array_size(seat->agent->gpus);
    return gang_fail(error, "the tasks on %s ask for more than the %s there", gang_seat_host(seat),
                     gang_count_label(count, "GPU").text);
}

/* Deals `wanted` of the agent's GPUs, going round from `first`. */
static int take_gpus(struct gang_seat *seat, int first, int wanted, struct gang_error *error)
{
    const json_t *gpus = seat->agent->gpus;
    int total = (int)json_array_size(gpus);
    if (wanted > total)
        return refuse_gpus(seat, error);
    seat->gpus = json_array();
    for (int i = 0; i < wanted; i++)
        json_array_append(seat->gpus, json_array_get(gpus, (size_t)((first + i) % total)));
    return 0;
}

static int take_granted_gpus(struct gang_seat *seat, struct gang_error *error)
{
    int asked = gang_role_gpus(seat->role);
    if (is_in_pod(seat) && asked != 0)
        return 0; /* the node's device plug-in has settled what it sees */
    int granted = (int)json_array_size(seat->agent->gpus);
    return take_gpus(seat, 0, asked < 0 ? granted : asked, error);
}

static void share_cpus(const struct gang_seat *seat, struct gang_claim *claims, int count)
{
    gang_share_cpus(seat->agent->cpus, seat->agent->quota, claims, count);
}

static int share_pool(struct gang_core *core, const json_t *group, bool of_gpus,
                      struct gang_error *error)
{
    int count = (int)json_array_size(group);
    GANG_AUTO_FREE struct gang_claim *claims = gang_allocate((size_t)count, sizeof *claims);
    for (int i = 0; i < count; i++)
        claims[i] = claim_of(member(core->by_index, group, (size_t)i)->role);

    const struct gang_seat *first = member(core->by_index, group, 0);
    bool granted = first->agent->granted_gpus;
    if (!of_gpus)
        share_cpus(first, claims, count);
    else if (!granted && !gang_share_gpus(first->agent->gpus, claims, count))
        return refuse_gpus(first, error);

    for (int i = 0; i < count; i++) {
        struct gang_seat *seat = member(core->by_index, group, (size_t)i);
        if (!of_gpus)
            take_cpus(seat, &claims[i], count);
        else if (!granted)
            seat->gpus = claims[i].own_gpus;
        else if (take_granted_gpus(seat, error) < 0)
            return -1;
        json_decref(claims[i].own_cpus);
    }
    return 0;
}

int gang_assign_devices(struct gang_core *core, struct gang_error *error)
{
    for (int of_gpus = 0; of_gpus <= 1; of_gpus++) {
        json_auto_t *pools =
            group_seats(core->by_index, core->seat_count, of_gpus ? gpu_pool_key : cpu_pool_key);
        const char *key;
        const json_t *group;
        json_object_foreach(pools, key, group)
            if (share_pool(core, group, of_gpus, error) < 0)
                return -1;
    }
    return 0;
}

static void forget_devices(struct gang_seat *seat)
{
    json_decref(seat->cpus);
    json_decref(seat->gpus);
    seat->cpus = seat->gpus = NULL;
}

/* The lowest that no other slot on the same machine holds. */
static int find_position(const struct gang_core *core, const struct gang_seat *seat)
{
    GANG_AUTO_FREE bool *held = gang_allocate((size_t)core->seat_count, sizeof *held);
    GANG_EACH_SEAT(core, other)
        if (other != seat && other->state >= GANG_SEAT_IDLE && other->state < GANG_SEAT_VACATING &&
            gang_text_is(other->agent->kernel, seat->agent->kernel))
            held[other->sweep.position] = true;
    int position = 0;
    while (held[position])
        position++;
    return position;
}

/* The others may not have come yet, so it gets what it would if all were on its machine. */
int gang_assign_sweep_seat(struct gang_core *core, struct gang_seat *seat, struct gang_error *error)
{
    int count = core->seat_count;
    int position = seat->sweep.position = find_position(core, seat);
    seat->index = seat->rank = seat->local_rank = 0;
    seat->host = (int)(seat - core->seats);
    core->hosts[seat->host] =
        (struct gang_host){seat, .ranks = 1, .address = json_array_get(seat->agent->addresses, 0)};
    forget_devices(seat);

    GANG_AUTO_FREE struct gang_claim *claims = gang_allocate((size_t)count, sizeof *claims);
    for (int i = 0; i < count; i++)
        claims[i] = claim_of(seat->role);
    share_cpus(seat, claims, count);
    take_cpus(seat, &claims[position], count);
    for (int i = 0; i < count; i++)
        json_decref(claims[i].own_cpus);

    if (seat->agent->granted_gpus)
        return take_granted_gpus(seat, error);
    int total = (int)json_array_size(seat->agent->gpus);
    int asked = gang_role_gpus(seat->role);
    int wanted = asked < 0 ? GANG_MAX(total / count, 1) : asked;
    return asked < 0 && total == 0 ? 0 : take_gpus(seat, position * wanted, wanted, error);
}

void gang_assign_clear(struct gang_core *core)
{
    for (int i = 0; i < core->host_count; i++) {
        json_decref(core->hosts[i].report);
        core->hosts[i] = (struct gang_host){0};
    }
    core->host_count = 0;
    GANG_EACH_SEAT(core, seat)
        forget_devices(seat);
}
