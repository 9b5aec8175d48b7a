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

/* Lists the seats that have agents, starting with the leading role's, and returns their number. */
static int list_live(const struct gang_core *core, struct gang_seat **order)
{
    const struct gang_role *leader = gang_job_leader(core->job);
    int count = 0;
    for (int pass = 0; pass < 2; pass++)
        GANG_EACH_SEAT(core, seat)
            if (gang_seat_is_live(seat) && (seat->role == leader) == (pass == 0))
                order[count++] = seat;
    return count;
}

static void free_hosts(struct gang_host *hosts, int count)
{
    for (int i = 0; i < count; i++) {
        json_decref(hosts[i].report);
        json_decref(hosts[i].candidates);
        json_decref(hosts[i].address);
        json_decref(hosts[i].seen_as);
        hosts[i] = (struct gang_host){0};
    }
}

/* Adds the host of a group of seats. If it is one of `earlier`, it keeps its address and group. */
static void add_host(struct gang_core *core, struct gang_seat *const *order, const json_t *group,
                     const struct gang_host *earlier)
{
    struct gang_host *host = &core->hosts[core->host_count];
    *host = (struct gang_host){.prober = member(order, group, 0), .group = -1};
    for (size_t i = 0; i < json_array_size(group); i++) {
        struct gang_seat *seat = member(order, group, i);
        if (seat->host >= 0 && !host->address) {
            host->address = json_incref(earlier[seat->host].address);
            host->seen_as = json_incref(earlier[seat->host].seen_as);
            host->group = earlier[seat->host].group;
        }
        host->ranks += !seat->role->service;
        seat->host = core->host_count;
    }
    host->candidates = host->address ? json_pack("[O]", host->address)
                                     : json_incref(host->prober->agent->addresses);
    core->host_count++;
}

void gang_assign_hosts(struct gang_core *core)
{
    size_t room = (size_t)core->seat_count;
    GANG_AUTO_FREE struct gang_host *earlier = core->hosts;
    int earlier_count = core->host_count;
    core->hosts = gang_allocate(room, sizeof *core->hosts);
    core->host_count = 0;
    GANG_EACH_SEAT(core, seat)
        if (!gang_seat_is_live(seat))
            seat->host = -1;

    GANG_AUTO_FREE struct gang_seat **order = gang_allocate(room, sizeof *order);
    json_auto_t *groups = group_seats(order, list_live(core, order), host_key);
    const char *key;
    const json_t *group;
    json_object_foreach(groups, key, group)
        add_host(core, order, group, earlier);
    free_hosts(earlier, earlier_count);
}

static int by_role_then_host(const void *left, const void *right)
{
    const struct gang_seat *a = *(struct gang_seat *const *)left;
    const struct gang_seat *b = *(struct gang_seat *const *)right;
    if (a->role != b->role)
        return a->role < b->role ? -1 : 1;
    if ((a->host < 0) != (b->host < 0))
        return a->host < 0 ? 1 : -1;
    return a->host != b->host ? a->host - b->host : (int)(a - b);
}

void gang_assign_ranks(struct gang_core *core)
{
    gang_assign_hosts(core);
    for (int i = 0; i < core->seat_count; i++)
        core->by_index[i] = &core->seats[i];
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
    GANG_AUTO_FREE int *placed = gang_allocate((size_t)core->host_count, sizeof *placed);
    for (int rank = 0; rank < core->size; rank++) {
        struct gang_seat *seat = core->by_rank[rank];
        if (seat->host < 0)
            continue;
        if (placed[seat->host] == 0)
            core->hosts[seat->host].group = groups++;
        seat->local_rank = placed[seat->host]++;
    }
}

static struct gang_claim claim_of(const struct gang_role *role)
{
    return (struct gang_claim){.cpus = role->cpus,
                               .gpus = gang_role_gpus(role),
                               .ranked = !role->service,
                               .observer = gang_role_is(role, GANG_OBSERVES)};
}

/* Takes over the CPUs of a claim, one of `count`. But where the engine grants a number of CPUs and
 * does not say which, it gives the others to work that we know nothing of. No task is pinned there.
 */
static void take_cpus(struct gang_seat *seat, struct gang_claim *claim, int count)
{
    int granted = seat->agent->granted_cpus;
    double limit = seat->agent->quota;
    if (gang_seat_is_in_pod(seat))
        granted = claim->threads;
    seat->crowded = count > 1 && !claim->own_cpus;
    seat->cpus = granted ? NULL : json_incref(claim->own_cpus);
    seat->threads = claim->threads;
    if (granted)
        seat->threads = claim->cpus > 0 ? (int)ceil(claim->cpus) : granted;
    if (gang_seat_is_in_pod(seat) && limit > 0)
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
    if (gang_seat_is_in_pod(seat) && asked != 0)
        return 0; /* the node's device plug-in has settled what it sees */
    int granted = (int)json_array_size(seat->agent->gpus);
    return take_gpus(seat, 0, asked < 0 ? granted : asked, error);
}

static void share_cpus(const struct gang_seat *seat, struct gang_claim *claims, int count)
{
    gang_share_cpus(seat->agent->cpus, seat->agent->quota, claims, count);
}

static int share_pool(struct gang_seat *const *order, const json_t *group, bool of_gpus,
                      struct gang_error *error)
{
    int count = (int)json_array_size(group);
    GANG_AUTO_FREE struct gang_claim *claims = gang_allocate((size_t)count, sizeof *claims);
    for (int i = 0; i < count; i++)
        claims[i] = claim_of(member(order, group, (size_t)i)->role);

    const struct gang_seat *first = member(order, group, 0);
    bool granted = first->agent->granted_gpus;
    if (!of_gpus)
        share_cpus(first, claims, count);
    else if (!granted && !gang_share_gpus(first->agent->gpus, claims, count))
        return refuse_gpus(first, error);

    for (int i = 0; i < count; i++) {
        struct gang_seat *seat = member(order, group, (size_t)i);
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

static json_t *pools_of(const struct gang_message_hello *agent)
{
    return json_pack("[oo]", cpu_pool_key(agent), gpu_pool_key(agent));
}

int gang_assign_devices(struct gang_core *core, struct gang_error *error)
{
    GANG_AUTO_FREE struct gang_seat **order =
        gang_allocate((size_t)core->seat_count, sizeof *order);
    int count = 0;
    for (int i = 0; i < core->seat_count; i++) {
        if (core->by_index[i]->host < 0)
            continue;
        order[count++] = core->by_index[i];
        core->by_index[i]->pools = pools_of(core->by_index[i]->agent);
    }
    for (int of_gpus = 0; of_gpus <= 1; of_gpus++) {
        json_auto_t *pools = group_seats(order, count, of_gpus ? gpu_pool_key : cpu_pool_key);
        const char *key;
        const json_t *group;
        json_object_foreach(pools, key, group)
            if (share_pool(order, group, of_gpus, error) < 0)
                return -1;
    }
    return 0;
}

static void forget_devices(struct gang_seat *seat)
{
    json_decref(seat->cpus);
    json_decref(seat->gpus);
    json_decref(seat->pools);
    seat->cpus = seat->gpus = seat->pools = NULL;
}

/* Whether `other` has been dealt something from the same pool: 0 for CPUs, or 1 for GPUs. */
static bool shares_pool(const struct gang_seat *seat, const struct gang_seat *other, size_t which)
{
    return other != seat && gang_seat_is_live(other) &&
           json_equal(json_array_get(other->pools, which), json_array_get(seat->pools, which));
}

static bool is_gpu_held(const struct gang_core *core, const struct gang_seat *seat,
                        const json_t *gpu)
{
    GANG_EACH_SEAT(core, other)
        for (size_t i = 0; shares_pool(seat, other, 1) && i < json_array_size(other->gpus); i++)
            if (json_equal(gpu, json_array_get(other->gpus, i)))
                return true;
    return false;
}

static int take_free_gpus(const struct gang_core *core, struct gang_seat *seat,
                          struct gang_error *error)
{
    int asked = gang_role_gpus(seat->role);
    if (asked < 0)
        return 0;
    seat->gpus = json_array();
    size_t i;
    json_t *gpu;
    json_array_foreach(seat->agent->gpus, i, gpu)
        if ((int)json_array_size(seat->gpus) < asked && !is_gpu_held(core, seat, gpu))
            json_array_append(seat->gpus, gpu);
    return (int)json_array_size(seat->gpus) < asked ? refuse_gpus(seat, error) : 0;
}

/* Running tasks keep their CPUs, so the newcomer gets its share of the threads and is not pinned.
 */
static void take_shared_cpus(const struct gang_core *core, struct gang_seat *seat)
{
    GANG_AUTO_FREE struct gang_claim *claims =
        gang_allocate((size_t)core->seat_count, sizeof *claims);
    int count = 1;
    claims[0] = claim_of(seat->role);
    GANG_EACH_SEAT(core, other)
        if (shares_pool(seat, other, 0))
            claims[count++] = claim_of(other->role);
    share_cpus(seat, claims, count);
    for (int i = 0; i < count; i++)
        json_decref(claims[i].own_cpus);
    claims[0].own_cpus = NULL;
    take_cpus(seat, &claims[0], count);
}

static int first_unmarked(const bool *marks)
{
    int first = 0;
    while (marks[first])
        first++;
    return first;
}

/* Gives the seat the lowest local rank that is free, and its host the lowest group. */
static void number_newcomer(struct gang_core *core, struct gang_seat *seat)
{
    GANG_AUTO_FREE bool *ranks = gang_allocate((size_t)core->size + 1, sizeof *ranks);
    GANG_EACH_SEAT(core, other)
        if (other != seat && other->host == seat->host && other->local_rank >= 0)
            ranks[other->local_rank] = true;
    seat->local_rank = first_unmarked(ranks);

    GANG_AUTO_FREE bool *groups = gang_allocate((size_t)core->seat_count + 1, sizeof *groups);
    for (int i = 0; i < core->host_count; i++)
        if (core->hosts[i].group >= 0)
            groups[core->hosts[i].group] = true;
    if (core->hosts[seat->host].group < 0)
        core->hosts[seat->host].group = first_unmarked(groups);
}

int gang_assign_newcomer(struct gang_core *core, struct gang_seat *seat, struct gang_error *error)
{
    number_newcomer(core, seat);
    json_auto_t *pools = pools_of(seat->agent);
    bool inherits = json_equal(pools, seat->pools);
    for (size_t i = 0; inherits && i < json_array_size(seat->gpus); i++)
        inherits = !is_gpu_held(core, seat, json_array_get(seat->gpus, i));
    if (inherits)
        return 0;
    forget_devices(seat);
    seat->pools = json_incref(pools);
    take_shared_cpus(core, seat);
    if (seat->agent->granted_gpus)
        return take_granted_gpus(seat, error);
    return take_free_gpus(core, seat, error);
}

/* The lowest that no other slot on the same machine holds. */
static int find_position(const struct gang_core *core, const struct gang_seat *seat)
{
    GANG_AUTO_FREE bool *held = gang_allocate((size_t)core->seat_count, sizeof *held);
    GANG_EACH_SEAT(core, other)
        if (other != seat && gang_seat_is_live(other) && other->sweep.position >= 0 &&
            gang_text_is(other->agent->kernel, seat->agent->kernel))
            held[other->sweep.position] = true;
    return first_unmarked(held);
}

/* The others may not have come yet, so it gets what it would if all were on its machine. */
int gang_assign_sweep_seat(struct gang_core *core, struct gang_seat *seat, struct gang_error *error)
{
    int count = core->seat_count;
    if (seat->sweep.position < 0)
        seat->sweep.position = find_position(core, seat);
    int position = seat->sweep.position;
    seat->index = seat->rank = seat->local_rank = 0;
    seat->host = (int)(seat - core->seats);
    free_hosts(&core->hosts[seat->host], 1);
    core->hosts[seat->host] = (struct gang_host){
        seat, .ranks = 1, .address = json_incref(json_array_get(seat->agent->addresses, 0))};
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

json_t *gang_assign_describe(const struct gang_core *core, const struct gang_seat *seat)
{
    if (seat->in_sweep)
        return json_pack("{si si}", "trial", seat->sweep.trial, "position", seat->sweep.position);
    const struct gang_host *host = &core->hosts[seat->host];
    json_t *place = json_object();
    json_object_set_new(place, "index", json_integer(seat->index));
    json_object_set_new(place, "local_rank", json_integer(seat->local_rank));
    json_object_set_new(place, "group", json_integer(host->group));
    json_object_set_new(place, "crowded", json_boolean(seat->crowded));
    json_object_set(place, "address", host->address);
    return place;
}

static json_t *copy_unless_null(json_t *value)
{
    return json_is_null(value) ? NULL : json_incref(value);
}

static void take_place(struct gang_core *core, struct gang_seat *seat, const json_t *launch)
{
    const json_t *place = json_object_get(launch, "seat");
    struct gang_host *host = &core->hosts[seat->host];
    if (!host->address)
        host->address = json_incref(json_object_get(place, "address"));
    host->group = GANG_MAX(host->group, gang_json_int_or(place, "group", -1));
    seat->local_rank = gang_json_int_or(place, "local_rank", -1);
    seat->crowded = gang_json_flag(place, "crowded");
    seat->threads = gang_json_int_or(launch, "threads", 1);
    seat->cpus = copy_unless_null(json_object_get(launch, "cpus"));
    seat->gpus = copy_unless_null(json_object_get(launch, "gpus"));
    seat->pools = pools_of(seat->agent);
}

/* `first` is the position of the role's first seat. */
static void restore_indices(struct gang_core *core, const struct gang_past *past, int first)
{
    const struct gang_role *role = core->seats[first].role;
    struct gang_seat **by_index = core->by_index + first;
    for (int i = first; i < first + role->replicas; i++) {
        int index = gang_json_int_or(json_object_get(past->seats[i].launch, "seat"), "index", -1);
        bool is_free = index >= 0 && index < role->replicas && !by_index[index];
        core->seats[i].index = is_free ? index : -1;
        if (is_free)
            by_index[index] = &core->seats[i];
    }
    int first_rank = gang_job_first_rank(core->job, role), unused = 0;
    for (struct gang_seat *seat = core->seats + first; seat < core->seats + first + role->replicas;
         seat++) {
        while (seat->index < 0 && by_index[unused])
            unused++;
        if (seat->index < 0)
            by_index[seat->index = unused] = seat;
        seat->local_rank = -1;
        seat->rank = first_rank < 0 ? -1 : first_rank + seat->index;
        if (seat->rank >= 0)
            core->by_rank[seat->rank] = seat;
    }
}

void gang_assign_as_before(struct gang_core *core, const struct gang_past *past)
{
    for (int first = 0; first < core->seat_count; first += core->seats[first].role->replicas)
        restore_indices(core, past, first);
    gang_assign_hosts(core);
    GANG_EACH_SEAT(core, seat) {
        const struct gang_past_seat *old = &past->seats[seat - core->seats];
        if (seat->host >= 0 && old->launch && old->launch == old->latest)
            take_place(core, seat, old->launch);
    }
    gang_assign_hosts(core); /* which now leaves each host only the address that it has */
}

void gang_assign_clear(struct gang_core *core)
{
    free_hosts(core->hosts, core->seat_count);
    core->host_count = 0;
    GANG_EACH_SEAT(core, seat) {
        seat->host = -1;
        forget_devices(seat);
    }
}
