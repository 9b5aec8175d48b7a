#include "collective/scatter.h"

#include "base/memory.h"
#include "collective/allreduce.h"
#include "collective/between_hosts.h"
#include "collective/gather.h"
#include "collective/within_host.h"

/* A buffer is laid out by its offsets: rank r's block runs from offsets[r] to offsets[r + 1]. */
static void lay_out(size_t *offsets, const struct gang_operation *operation, int ranks)
{
    offsets[0] = 0;
    for (int rank = 0; rank < ranks; rank++)
        offsets[rank + 1] =
            offsets[rank] + operation->splits[rank] * gang_types[operation->type].size;
}

static size_t size_of(const size_t *offsets, int rank)
{
    return offsets[rank + 1] - offsets[rank];
}

static struct iovec block_of(const char *data, const size_t *offsets, int rank)
{
    size_t size = size_of(offsets, rank);
    return (struct iovec){size ? (char *)data + offsets[rank] : NULL, size};
}

static struct gang_view view_of(struct iovec block)
{
    return gang_view_flat(block.iov_base, block.iov_len);
}

static int reduce_on_one_host(struct gang_group *group, const struct gang_reduction *reduction,
                              const char *in, char *out, struct gang_error *error)
{
    GANG_AUTO_FREE struct iovec *blocks = calloc((size_t)group->size, sizeof *blocks);
    if (!blocks)
        return gang_fail_memory(error);
    size_t longest = 0;
    for (int rank = 0; rank < group->size; rank++) {
        blocks[rank] = block_of(in, group->offsets, rank);
        longest = GANG_MAX(longest, blocks[rank].iov_len);
    }
    if (group->size == 1)
        return gang_within_alltoall(group, blocks, 0, &(struct iovec){out, longest}, error);
    return gang_within_reducescatter(group, reduction, blocks, longest, out, error);
}

/* Each host reduces to its leader, the leaders reduce and scatter, and each hands out its part. */
static int reduce_across_hosts(struct gang_group *group, const struct gang_reduction *reduction,
                               const char *in, char *out, struct gang_error *error)
{
    const struct gang_shm *shm = &group->shm;
    const size_t *offsets = group->offsets;
    size_t size = offsets[group->size];
    bool leads = gang_group_leads(group);
    char *sums = leads ? gang_buffer_reserve(&group->fusion, size) : (char *)in;
    if (!sums)
        return gang_fail_memory(error);
    if (shm->count > 1) {
        const struct gang_reduction partial = gang_reduction_partial(reduction);
        struct gang_view own = gang_view_flat((char *)in, size), all = gang_view_flat(sums, size);
        if (gang_within_allreduce(group, &partial, &own, leads ? &all : NULL, error) < 0)
            return -1;
        in = sums;
    }
    if (leads && gang_between_reducescatter(group, reduction, in, sums, offsets, error) < 0)
        return -1;
    for (int local = 0; local < shm->count; local++) {
        struct gang_view from = view_of(block_of(sums, offsets, shm->ranks[local]));
        struct gang_view to = gang_view_flat(out, local == shm->me ? from.size : 0);
        if (gang_within_send(group, 0, &from, 0, &to, error) < 0)
            return -1;
    }
    return 0;
}

static int reducescatter(struct gang_group *group, const struct gang_match *match,
                         const struct gang_operation *operation, struct gang_error *error)
{
    lay_out(group->offsets, operation, group->size);
    size_t size = group->offsets[group->size];
    char *out = gang_gathered_allocate(operation->gathered, operation->splits[group->rank],
                                       operation->type, error);
    if (!out || !size)
        return out ? 0 : -1;
    struct gang_reduction reduction = gang_reduction_of(group, operation);
    double factor = gang_reduction_prescale(group, match, &reduction);
    const char *in = operation->tensors->input;
    GANG_AUTO_FREE char *scaled = NULL;
    if (factor != 1) {
        if (!(scaled = malloc(size)))
            return gang_fail_memory(error);
        gang_scale(&reduction, scaled, in, size, factor);
        in = scaled;
    }
    return (group->tcp.count > 1 ? reduce_across_hosts : reduce_on_one_host)(group, &reduction, in,
                                                                             out, error);
}

/* An all-to-all, once every rank knows what each gives to each. */
struct exchange {
    struct gang_group *group;
    const char *in;
    char *out;
    size_t *table;    /* the offsets of each rank's input, one after another */
    size_t *arrivals; /* the offsets of our output */
};

static size_t *offsets_of(const struct exchange *exchange, int rank)
{
    return exchange->table + (size_t)rank * ((size_t)exchange->group->size + 1);
}

static int exchange_within_host(const struct exchange *exchange, struct gang_error *error)
{
    const struct gang_group *group = exchange->group;
    const struct gang_shm *shm = &group->shm;
    GANG_AUTO_FREE struct iovec *blocks = calloc(2 * (size_t)shm->count, sizeof *blocks);
    if (!blocks)
        return gang_fail_memory(error);
    struct iovec *places = blocks + shm->count;
    size_t longest = 0;
    for (int local = 0; local < shm->count; local++) {
        int rank = shm->ranks[local];
        blocks[local] = block_of(exchange->in, offsets_of(exchange, group->rank), rank);
        places[local] = block_of(exchange->out, exchange->arrivals, rank);
        for (int other = 0; other < shm->count; other++)
            if (other != local)
                longest = GANG_MAX(longest, size_of(offsets_of(exchange, rank), shm->ranks[other]));
    }
    return gang_within_alltoall(exchange->group, blocks, longest, places, error);
}

static int nth_rank(const struct gang_group *group, int host, int nth)
{
    return group->by_host[group->host_start[host] + nth];
}

/* The bytes that the nth rank of a host, if it has so many, gives to the first `count` ranks of
 * another. They travel together, as a bundle. */
static size_t bundle_size(const struct exchange *exchange, int from, int nth, int to, int count)
{
    const struct gang_group *group = exchange->group;
    size_t size = 0;
    for (int i = 0; nth < gang_group_host_size(group, from) && i < count; i++)
        size += size_of(offsets_of(exchange, nth_rank(group, from, nth)), nth_rank(group, to, i));
    return size;
}

/* Puts the bundle of this host's nth rank into its leader's fusion buffer. */
static int pack_bundle(const struct exchange *exchange, int nth, int to, size_t size,
                       struct gang_error *error)
{
    struct gang_group *group = exchange->group;
    bool leads = gang_group_leads(group);
    char *bundle = leads ? gang_buffer_reserve(&group->fusion, size) : NULL;
    if (leads && !bundle)
        return gang_fail_memory(error);
    for (int i = 0; size && i < gang_group_host_size(group, to); i++) {
        const size_t *offsets = offsets_of(exchange, group->shm.ranks[nth]);
        int rank = nth_rank(group, to, i);
        struct gang_view from = nth == group->shm.me
                                    ? view_of(block_of(exchange->in, offsets, rank))
                                    : gang_view_flat(NULL, size_of(offsets, rank));
        struct gang_view room = gang_view_flat(bundle, leads ? from.size : 0);
        if (gang_within_send(group, nth, &from, 0, &room, error) < 0)
            return -1;
        bundle = leads ? bundle + from.size : NULL;
    }
    return 0;
}

/* The nth rank of each host gives its blocks to the ranks of the host that is so far ahead. */
static int send_bundles(const struct exchange *exchange, int distance, int nth,
                        struct gang_error *error)
{
    struct gang_group *group = exchange->group;
    const struct gang_tcp *tcp = &group->tcp;
    size_t *sizes = group->offsets + 1; /* by host; the first offset must stay 0 */
    for (int host = 0; host < tcp->count; host++) {
        int to = (host + distance) % tcp->count;
        sizes[host] = bundle_size(exchange, host, nth, to, gang_group_host_size(group, to));
    }
    if (pack_bundle(exchange, nth, gang_tcp_host(tcp, distance), sizes[tcp->me], error) < 0 ||
        (gang_group_leads(group) && gang_between_shift(group, distance, sizes, error) < 0))
        return -1;
    int from = gang_tcp_host(tcp, -distance);
    if (!sizes[from])
        return 0;
    struct gang_view bundle = gang_view_flat(group->fusion.data, sizes[from]);
    struct gang_view own =
        view_of(block_of(exchange->out, exchange->arrivals, nth_rank(group, from, nth)));
    size_t start = bundle_size(exchange, from, nth, tcp->me, group->shm.me);
    return gang_within_send(group, 0, &bundle, start, &own, error);
}

static int alltoall(struct gang_group *group, const struct gang_operation *operation,
                    struct gang_error *error)
{
    size_t ranks = (size_t)group->size;
    GANG_AUTO_FREE size_t *table = calloc((ranks + 1) * (ranks + 1), sizeof *table);
    if (!table)
        return gang_fail_memory(error);
    struct exchange exchange = {group, operation->tensors->input, .table = table};
    exchange.arrivals = offsets_of(&exchange, group->size);
    lay_out(offsets_of(&exchange, group->rank), operation, group->size);
    for (size_t rank = 0; rank <= ranks; rank++)
        group->offsets[rank] = rank * (ranks + 1) * sizeof *table;
    if (gang_gather_blocks(group, (char *)table, error) < 0)
        return -1;

    int most_on_a_host = 0;
    for (int rank = 0; rank < group->size; rank++) {
        exchange.arrivals[rank + 1] =
            exchange.arrivals[rank] + size_of(offsets_of(&exchange, rank), group->rank);
        most_on_a_host =
            GANG_MAX(most_on_a_host, gang_group_host_size(group, group->host_of[rank]));
    }
    size_t count = exchange.arrivals[ranks] / gang_types[operation->type].size;
    exchange.out = gang_gathered_allocate(operation->gathered, count, operation->type, error);
    if (!exchange.out || exchange_within_host(&exchange, error) < 0)
        return -1;
    for (int distance = 1; distance < group->tcp.count; distance++)
        for (int nth = 0; nth < most_on_a_host; nth++)
            if (send_bundles(&exchange, distance, nth, error) < 0)
                return -1;
    return 0;
}

int gang_scatter_execute(struct gang_group *group, const struct gang_match *match,
                         const struct gang_operation *operation, struct gang_error *error)
{
    *operation->gathered = (struct gang_gathered){0};
    if (operation->kind == GANG_REDUCESCATTER)
        return reducescatter(group, match, operation, error);
    return alltoall(group, operation, error);
}
