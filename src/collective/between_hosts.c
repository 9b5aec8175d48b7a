#include "collective/between_hosts.h"

#include "base/memory.h"

#include <string.h>

enum {
    LINE = 64,
    PIECE = 512 << 10, /* reduced as soon as it has come, while it is still in the cache */
    PIECES_IN_FLIGHT = 2,
    /* A ring takes two hops for each host, and a tree two for each doubling but carries the whole
     * buffer on each. The tree wins until the ring's hops carry about this much. */
    LEAST_RING_HOP = 8 << 10,
};

static const struct gang_flow idle;

static int transfer(struct gang_group *group, struct gang_flow out, struct gang_flow in,
                    struct gang_error *error)
{
    gang_waiter_renew(&group->waiter);
    return gang_tcp_transfer(&group->tcp, out, in, error);
}

static bool suits_tree(const struct gang_tcp *tcp, size_t size)
{
    return tcp->count > 3 && size / (size_t)tcp->count < LEAST_RING_HOP;
}

/* In each step, every host that has the data sends it to one that has not. */
static int tree_broadcast(struct gang_group *group, int root, char *data, size_t size,
                          struct gang_error *error)
{
    const struct gang_tcp *tcp = &group->tcp;
    int place = gang_tcp_host(tcp, -root);
    for (int reach = 1; reach < tcp->count; reach *= 2) {
        bool sends = place < reach && place + reach < tcp->count;
        bool receives = place >= reach && place < 2 * reach;
        if (transfer(group, (struct gang_flow){gang_tcp_host(tcp, reach), data, sends ? size : 0},
                     (struct gang_flow){gang_tcp_host(tcp, -reach), data, receives ? size : 0},
                     error) < 0)
            return -1;
    }
    return 0;
}

/* Host 0 alone makes the final result, so all get the same bits. */
static int tree_allreduce(struct gang_group *group, const struct gang_reduction *reduction,
                          const char *in, char *out, size_t size, struct gang_error *error)
{
    const struct gang_tcp *tcp = &group->tcp;
    const struct gang_reduction partial = gang_reduction_partial(reduction);
    char *scratch = gang_buffer_reserve(&group->scratch, size);
    if (!scratch)
        return gang_fail(error, "out of memory");
    for (int reach = 1; reach < tcp->count; reach *= 2) {
        if (tcp->me & reach) {
            if (transfer(group, (struct gang_flow){tcp->me - reach, (char *)in, size}, idle,
                         error) < 0)
                return -1;
            break;
        }
        if (tcp->me + reach >= tcp->count)
            continue;
        if (transfer(group, idle, (struct gang_flow){tcp->me + reach, scratch, size}, error) < 0)
            return -1;
        bool last = 2 * reach >= tcp->count;
        gang_reduce(last ? reduction : &partial, out, (const void *[]){in, scratch}, 2, size);
        in = out;
    }
    return tree_broadcast(group, 0, out, size, error);
}

/* A ring, as one stream of pieces in each direction. The buffer is cut into windows, each window
 * into a slice for each host, and each slice into pieces. A slice goes round once gathering
 * everyone's part, and once more as the result. A piece is sent on as soon as it has been received
 * and reduced, so the link never waits for a whole step to end. */
struct ring {
    const struct gang_tcp *tcp;
    size_t size, slice;
    size_t pieces; /* in a slice */
    size_t hops;
};

struct piece {
    size_t offset, size;
    size_t hop;
};

/* The piece at `index` of the stream that leaves the host `behind` places before us. */
static struct piece piece_at(const struct ring *ring, size_t index, int behind)
{
    size_t hop = index / ring->pieces % ring->hops;
    size_t window = index / ring->pieces / ring->hops;
    size_t slice =
        window * (size_t)ring->tcp->count + (size_t)gang_tcp_host(ring->tcp, -(int)hop - behind);
    size_t offset = slice * ring->slice + index % ring->pieces * PIECE;
    size_t end = GANG_MIN(GANG_MIN(offset + PIECE, (slice + 1) * ring->slice), ring->size);
    return (struct piece){GANG_MIN(offset, end), offset < end ? end - offset : 0, hop};
}

static int ring_allreduce(struct gang_group *group, const struct gang_reduction *reduction,
                          const char *in, char *out, size_t size, struct gang_error *error)
{
    struct gang_tcp *tcp = &group->tcp;
    const struct gang_reduction partial = gang_reduction_partial(reduction);
    size_t hosts = (size_t)tcp->count;
    size_t slice = GANG_MIN((size + hosts * LINE - 1) / (hosts * LINE) * LINE,
                            (size_t)PIECES_IN_FLIGHT * PIECE);
    const struct ring ring = {tcp, size, slice, (slice + PIECE - 1) / PIECE, 2 * hosts - 2};
    size_t total = (size + hosts * slice - 1) / (hosts * slice) * ring.hops * ring.pieces;
    size_t last_reducing_hop = hosts - 2;
    char *scratch = gang_buffer_reserve(&group->scratch, PIECE);
    if (!scratch)
        return gang_fail(error, "out of memory");

    struct gang_flow sending = idle;
    struct gang_flow receiving = idle;
    struct piece arriving = {0};
    size_t sends_begun = 0;
    size_t receives_begun = 0;
    for (size_t received = 0;
         received < total || sends_begun < total || !gang_flow_is_done(&sending);) {
        struct piece next = piece_at(&ring, sends_begun, 0);
        if (received < receives_begun && gang_flow_is_done(&receiving)) {
            if (arriving.hop <= last_reducing_hop)
                gang_reduce(arriving.hop == last_reducing_hop ? reduction : &partial,
                            out + arriving.offset, (const void *[]){scratch, in + arriving.offset},
                            2, arriving.size);
            received++;
            gang_waiter_renew(&group->waiter);
        } else if (received == receives_begun && received < total) {
            arriving = piece_at(&ring, receives_begun++, 1);
            char *place = arriving.hop <= last_reducing_hop ? scratch : out + arriving.offset;
            receiving = (struct gang_flow){gang_tcp_host(tcp, -1), place, arriving.size};
        } else if (gang_flow_is_done(&sending) && sends_begun < total &&
                   (next.hop == 0 || received + ring.pieces > sends_begun)) {
            char *from = next.hop == 0 ? (char *)in : out;
            sending = (struct gang_flow){gang_tcp_host(tcp, 1), from + next.offset, next.size};
            sends_begun++;
        } else if (gang_tcp_advance(tcp, &sending, &receiving, error) < 0) {
            return -1;
        }
    }
    return 0;
}

int gang_between_allreduce(struct gang_group *group, const struct gang_reduction *reduction,
                           const char *in, char *out, size_t size, struct gang_error *error)
{
    return (suits_tree(&group->tcp, size) ? tree_allreduce : ring_allreduce)(group, reduction, in,
                                                                             out, size, error);
}

int gang_between_broadcast(struct gang_group *group, int root_host, char *data, size_t size,
                           struct gang_error *error)
{
    struct gang_tcp *tcp = &group->tcp;
    if (suits_tree(tcp, size))
        return tree_broadcast(group, root_host, data, size, error);

    /* A chain round the ring, in which each host passes bytes on as they come. */
    bool passes_on = gang_tcp_host(tcp, 1) != root_host;
    struct gang_flow in = {gang_tcp_host(tcp, -1), data, size, tcp->me == root_host ? size : 0};
    struct gang_flow out = {gang_tcp_host(tcp, 1), data};
    for (;;) {
        out.size = passes_on ? in.done : 0;
        if (gang_flow_is_done(&in) && gang_flow_is_done(&out))
            return 0;
        gang_waiter_renew(&group->waiter);
        if (gang_tcp_advance(tcp, &out, &in, error) < 0)
            return -1;
    }
}

/* The block of a host's `nth` rank, or nothing if it has fewer. */
static struct gang_flow block_flow(const struct gang_group *group, int peer, int owner, int nth,
                                   char *data, const size_t *offsets)
{
    if (nth >= gang_group_host_size(group, owner))
        return idle;
    int rank = group->by_host[group->host_start[owner] + nth];
    return (struct gang_flow){peer, data + offsets[rank], offsets[rank + 1] - offsets[rank]};
}

int gang_between_allgather(struct gang_group *group, char *data, const size_t *offsets,
                           struct gang_error *error)
{
    const struct gang_tcp *tcp = &group->tcp;
    for (int hop = 0; hop < tcp->count - 1; hop++) {
        int leaving = gang_tcp_host(tcp, -hop);
        int coming = gang_tcp_host(tcp, -hop - 1);
        int blocks =
            GANG_MAX(gang_group_host_size(group, leaving), gang_group_host_size(group, coming));
        for (int nth = 0; nth < blocks; nth++)
            if (transfer(group,
                         block_flow(group, gang_tcp_host(tcp, 1), leaving, nth, data, offsets),
                         block_flow(group, gang_tcp_host(tcp, -1), coming, nth, data, offsets),
                         error) < 0)
                return -1;
    }
    return 0;
}

/* Sends one block while it receives another, which it reduces with `own` a piece at a time. */
static int reduce_arriving(struct gang_group *group, const struct gang_reduction *reduction,
                           struct gang_flow out, struct gang_flow in, const char *own,
                           struct gang_error *error)
{
    char *scratch = gang_buffer_reserve(&group->scratch, PIECE);
    if (!scratch)
        return gang_fail_memory(error);
    for (size_t done = 0; done < in.size; done += PIECE) {
        struct gang_flow piece = {in.host, scratch, GANG_MIN(in.size - done, (size_t)PIECE)};
        gang_waiter_renew(&group->waiter);
        while (!gang_flow_is_done(&piece))
            if (gang_tcp_advance(&group->tcp, &out, &piece, error) < 0)
                return -1;
        gang_reduce(reduction, in.bytes + done, (const void *[]){scratch, own + done}, 2,
                    piece.size);
    }
    return transfer(group, out, idle, error);
}

/* A host's blocks go round the ring from the host after it, and gather each one's part. */
int gang_between_reducescatter(struct gang_group *group, const struct gang_reduction *reduction,
                               const char *in, char *out, const size_t *offsets,
                               struct gang_error *error)
{
    const struct gang_tcp *tcp = &group->tcp;
    const struct gang_reduction partial = gang_reduction_partial(reduction);
    for (int hop = 0; hop < tcp->count - 1; hop++) {
        int leaving = gang_tcp_host(tcp, -hop - 1);
        int coming = gang_tcp_host(tcp, -hop - 2);
        int blocks =
            GANG_MAX(gang_group_host_size(group, leaving), gang_group_host_size(group, coming));
        for (int nth = 0; nth < blocks; nth++) {
            struct gang_flow sent = block_flow(group, gang_tcp_host(tcp, 1), leaving, nth,
                                               hop == 0 ? (char *)in : out, offsets);
            struct gang_flow received =
                block_flow(group, gang_tcp_host(tcp, -1), coming, nth, out, offsets);
            if (reduce_arriving(group, coming == tcp->me ? reduction : &partial, sent, received,
                                received.size ? in + (received.bytes - out) : NULL, error) < 0)
                return -1;
        }
    }
    return 0;
}

/* A host that is no neighbour is reached through those that are: one hop for each bit. */
int gang_between_shift(struct gang_group *group, int distance, const size_t *sizes,
                       struct gang_error *error)
{
    const struct gang_tcp *tcp = &group->tcp;
    for (int moved = 0, hop; moved < distance; moved += hop) {
        int left = distance - moved;
        hop = gang_tcp_is_neighbour(tcp, gang_tcp_host(tcp, left)) ? left : left & -left;
        struct gang_flow out = {gang_tcp_host(tcp, hop), group->fusion.data,
                                sizes[gang_tcp_host(tcp, -moved)]};
        size_t size = sizes[gang_tcp_host(tcp, -moved - hop)];
        struct gang_flow in = {gang_tcp_host(tcp, -hop), gang_buffer_reserve(&group->scratch, size),
                               size};
        if (!in.bytes)
            return gang_fail_memory(error);
        if (transfer(group, out, in, error) < 0)
            return -1;
        struct gang_buffer received = group->scratch;
        group->scratch = group->fusion;
        group->fusion = received;
    }
    return 0;
}
