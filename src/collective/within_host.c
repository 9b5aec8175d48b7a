/* What costs time here is handing a cache line from one core to another. If a rank only read the
 * lines that another had written, they would have to go back before their next use, carrying
 * nothing. So a rank writes its answer over what it has just read, while it has the line. */
#include "collective/within_host.h"

#include "base/memory.h"

#include <stdatomic.h>
#include <string.h>

enum {
    LINE = 64,
    PIECE = 2 << 10, /* of a slice. Short ones let the waits for different lines overlap */
    FEW_RANKS = 4,   /* up to so many gather pair by pair, which halves the handovers for two */
};

/* A page has a slot for each rank, which holds one slice. */
static size_t slice_size(const struct gang_shm *shm)
{
    size_t ranks = (size_t)shm->count;
    size_t unit = ranks * LINE <= GANG_PAGE_SIZE ? LINE : sizeof(double);
    return GANG_PAGE_SIZE / (ranks * unit) * unit;
}

/* How much of `total` bytes lies in the `most` that begin at `offset`. */
static size_t size_from(size_t total, size_t offset, size_t most)
{
    return offset < total ? GANG_MIN(total - offset, most) : 0;
}

static int end_step(struct gang_group *group, struct gang_error *error)
{
    gang_waiter_renew(&group->waiter);
    return gang_shm_sync(&group->shm, error);
}

/* The buffer is cut into chunks that fit a page, and each chunk into a slice for each rank. */
struct allreduce {
    struct gang_group *group;
    const struct gang_reduction *reduction;
    size_t slice;
    /* A view keeps its position, so reducing and refilling each have their own. */
    struct gang_view own_in, own_out, page_in, page_out;
};

static size_t slice_offset(const struct allreduce *all, size_t chunk, int local)
{
    return (chunk * (size_t)all->group->shm.count + (size_t)local) * all->slice;
}

/* Reduces a piece of this rank's slice, and leaves the result where each of the others put its
 * part. */
static void reduce_own(struct allreduce *all, size_t chunk, size_t at)
{
    struct gang_group *group = all->group;
    const struct gang_shm *shm = &group->shm;
    size_t offset = slice_offset(all, chunk, shm->me) + at;
    size_t place = (size_t)shm->me * all->slice + at;
    size_t left = size_from(all->own_in.size, offset, size_from(all->slice, at, PIECE));
    for (size_t size; (size = left); left -= size, offset += size, place += size) {
        for (int local = 0; local < shm->count; local++)
            group->sources[local] = gang_shm_theirs(shm, local) + place;
        group->sources[shm->me] = gang_view_at(&all->own_in, offset, &size);
        int first_other = shm->me == 0 ? 1 : 0;
        char *result = gang_shm_theirs(shm, first_other) + place;
        gang_reduce(all->reduction, result, group->sources, shm->count, size);
        for (int local = first_other + 1; local < shm->count; local++)
            if (local != shm->me)
                group->kernels->copy(gang_shm_theirs(shm, local) + place, result, size);
        gang_view_write(&all->own_out, offset, result, size_from(all->own_out.size, offset, size));
    }
}

/* Takes a piece of the result for two chunks ago out of this rank's page, and puts the same piece
 * of this chunk in its place. */
static void refill(struct allreduce *all, size_t chunk, int local, size_t at)
{
    char *place = gang_shm_mine(&all->group->shm) + (size_t)local * all->slice + at;
    size_t most = size_from(all->slice, at, PIECE);
    if (chunk >= 2) {
        size_t to = slice_offset(all, chunk - 2, local) + at;
        gang_view_write(&all->page_out, to, place, size_from(all->page_out.size, to, most));
    }
    size_t from = slice_offset(all, chunk, local) + at;
    gang_view_read(&all->page_in, from, place, size_from(all->page_in.size, from, most));
}

/* Reducing and refilling take turns, so that more lines are on their way at once. For each piece to
 * reduce, there is one to refill for each other rank. */
static void allreduce_step(struct allreduce *all, size_t step)
{
    const struct gang_shm *shm = &all->group->shm;
    size_t reduced = 0;
    for (int local = 0, turn = 0; local < shm->count; local++) {
        for (size_t at = 0; local != shm->me && at < all->slice; at += PIECE) {
            if (step > 0 && ++turn == shm->count - 1) {
                reduce_own(all, step - 1, reduced);
                reduced += PIECE;
                turn = 0;
            }
            refill(all, step, local, at);
        }
    }
}

/* Each element is reduced by one rank only, so all get the same bits. A chunk goes into the pages
 * in one step, is reduced there in the next, and is taken out in the third. Three are under way at
 * once. */
int gang_within_allreduce(struct gang_group *group, const struct gang_reduction *reduction,
                          struct gang_view *in, struct gang_view *out, struct gang_error *error)
{
    size_t ranks = (size_t)group->shm.count;
    size_t even = (in->size + ranks * LINE - 1) / (ranks * LINE) * LINE;
    size_t slice = GANG_MIN(even, slice_size(&group->shm));
    size_t chunks = (in->size + ranks * slice - 1) / (ranks * slice);
    const struct gang_view result = out ? *out : (struct gang_view){0};
    struct allreduce all = {group, reduction, slice, *in, result, *in, result};
    for (size_t step = 0; step <= chunks; step++) {
        allreduce_step(&all, step);
        if (end_step(group, error) < 0)
            return -1;
    }
    allreduce_step(&all, chunks + 1);
    atomic_thread_fence(memory_order_seq_cst); /* `out` may have been streamed to */
    return 0;
}

/* Each rank gives a block to each of the others. What comes goes to `places`, or if there are none,
 * is reduced with the rank's own block into `out`. */
struct exchange {
    struct gang_group *group;
    const struct iovec *blocks;
    const struct iovec *places;
    const struct gang_reduction *reduction;
    char *out;
    size_t slice;
};

/* Two ranks trade a pair of slots at every step: each holds the one in its own page on even steps,
 * and the one in its peer's on odd steps. */
static char *held_slot(const struct exchange *exchange, size_t step, int peer)
{
    const struct gang_shm *shm = &exchange->group->shm;
    return step % 2 ? gang_shm_theirs(shm, peer) + (size_t)shm->me * exchange->slice
                    : gang_shm_mine(shm) + (size_t)peer * exchange->slice;
}

/* These two move the bytes from `at` in each slot, and at most `most` of them. */
static void take(const struct exchange *exchange, size_t step, size_t at, size_t most)
{
    struct gang_group *group = exchange->group;
    const struct gang_shm *shm = &group->shm;
    size_t offset = (step - 1) * exchange->slice + at, size;
    for (int local = 0; local < shm->count; local++) {
        const struct iovec *place = exchange->places ? &exchange->places[local] : NULL;
        group->sources[local] = held_slot(exchange, step, local) + at;
        if (place && local != shm->me && (size = size_from(place->iov_len, offset, most)))
            group->kernels->copy((char *)place->iov_base + offset, group->sources[local], size);
    }
    const struct iovec *own = &exchange->blocks[shm->me];
    if (!exchange->places && (size = size_from(own->iov_len, offset, most))) {
        group->sources[shm->me] = (char *)own->iov_base + offset;
        gang_reduce(exchange->reduction, exchange->out + offset, group->sources, shm->count, size);
    }
}

static void give(const struct exchange *exchange, size_t step, size_t at, size_t most)
{
    const struct gang_group *group = exchange->group;
    size_t offset = step * exchange->slice + at;
    for (int local = 0; local < group->shm.count; local++) {
        const struct iovec *block = &exchange->blocks[local];
        size_t size = size_from(block->iov_len, offset, most);
        if (local != group->shm.me && size)
            group->kernels->copy(held_slot(exchange, step, local) + at,
                                 (char *)block->iov_base + offset, size);
    }
}

static int run_exchange(struct exchange exchange, size_t longest, struct gang_error *error)
{
    size_t slice = exchange.slice = slice_size(&exchange.group->shm);
    for (size_t step = 0;; step++) {
        size_t used = size_from(longest, step ? (step - 1) * slice : 0, slice);
        for (size_t at = 0; at < used; at += PIECE) {
            if (step > 0)
                take(&exchange, step, at, size_from(used, at, PIECE));
            give(&exchange, step, at, size_from(used, at, PIECE));
        }
        if (step * slice >= longest)
            return 0;
        if (end_step(exchange.group, error) < 0)
            return -1;
    }
}

int gang_within_reducescatter(struct gang_group *group, const struct gang_reduction *reduction,
                              const struct iovec *blocks, size_t longest, char *out,
                              struct gang_error *error)
{
    return run_exchange((struct exchange){group, blocks, .reduction = reduction, .out = out},
                        longest, error);
}

int gang_within_alltoall(struct gang_group *group, const struct iovec *blocks, size_t longest,
                         const struct iovec *places, struct gang_error *error)
{
    int me = group->shm.me;
    if (blocks[me].iov_len)
        memcpy(places[me].iov_base, blocks[me].iov_base, blocks[me].iov_len);
    return run_exchange((struct exchange){group, blocks, places}, longest, error);
}

static struct iovec block_of(char *data, const size_t *offsets, int rank)
{
    return (struct iovec){data + offsets[rank], offsets[rank + 1] - offsets[rank]};
}

/* Each rank writes its block once for all to read. The lines go back unused, but only once for the
 * many readers. */
static int gather_by_pages(struct gang_group *group, char *data, const size_t *offsets,
                           size_t longest, struct gang_error *error)
{
    const struct gang_shm *shm = &group->shm;
    for (size_t done = 0, size; done < longest; done += GANG_PAGE_SIZE) {
        struct iovec block = block_of(data, offsets, group->rank);
        if ((size = size_from(block.iov_len, done, GANG_PAGE_SIZE)))
            group->kernels->copy(gang_shm_mine(shm), (char *)block.iov_base + done, size);
        if (end_step(group, error) < 0)
            return -1;
        for (int local = 0; local < shm->count; local++) {
            block = block_of(data, offsets, shm->ranks[local]);
            if (local != shm->me && (size = size_from(block.iov_len, done, GANG_PAGE_SIZE)))
                group->kernels->copy((char *)block.iov_base + done, gang_shm_theirs(shm, local),
                                     size);
        }
    }
    return 0;
}

int gang_within_allgather(struct gang_group *group, char *data, const size_t *offsets,
                          struct gang_error *error)
{
    const struct gang_shm *shm = &group->shm;
    size_t longest = 0;
    for (int local = 0; shm->count > 1 && local < shm->count; local++)
        longest = GANG_MAX(longest, block_of(data, offsets, shm->ranks[local]).iov_len);
    if (shm->count > FEW_RANKS)
        return gather_by_pages(group, data, offsets, longest, error);
    struct iovec blocks[FEW_RANKS], places[FEW_RANKS];
    for (int local = 0; local < shm->count; local++) {
        blocks[local] = block_of(data, offsets, group->rank);
        places[local] = block_of(data, offsets, shm->ranks[local]);
    }
    return run_exchange((struct exchange){group, blocks, places}, longest, error);
}

int gang_within_send(struct gang_group *group, int root, struct gang_view *from, size_t offset,
                     struct gang_view *to, struct gang_error *error)
{
    struct gang_shm *shm = &group->shm;
    for (size_t done = 0, size; shm->me == root && done < to->size; done += size) {
        size = to->size - done;
        char *place = gang_view_at(to, done, &size);
        gang_view_read(from, offset + done, place, size);
    }
    for (size_t page = 0; shm->count > 1 && page < from->size; page += GANG_PAGE_SIZE) {
        size_t size = GANG_MIN(from->size - page, (size_t)GANG_PAGE_SIZE);
        if (shm->me == root)
            gang_view_read(from, page, gang_shm_mine(shm), size);
        if (end_step(group, error) < 0)
            return -1;
        size_t start = GANG_MAX(page, offset), end = GANG_MIN(page + size, offset + to->size);
        if (shm->me != root && start < end)
            gang_view_write(to, start - offset, gang_shm_theirs(shm, root) + (start - page),
                            end - start);
    }
    return 0;
}

int gang_within_broadcast(struct gang_group *group, int root, struct gang_view *data,
                          struct gang_error *error)
{
    return gang_within_send(group, root, data, 0, data, error);
}
