#include "collective/within_host.h"

#include "base/clock.h"
#include "base/memory.h"

#include <string.h>

enum {
    LINE = 64,
    BLOCK = 16 << 10, /* reduced and then copied out while it is still in the first-level cache */
};

/* The buffer is cut into chunks that fit a page, and each chunk into a slice for each rank. */
struct slicing {
    size_t total;
    size_t slice;
    int ranks;
};

/* Cores that share no cache, as on two chiplets or sockets, hand lines to each other more slowly
 * than through memory; for cores that do share one it is the other way round. A virtual machine is
 * not told which it has, and that can change. So a long all-reduce tries a few steps of each way of
 * writing to the shared memory segment, and keeps the quicker. The choice is each rank's own, and
 * does not alter the result. */
enum {
    SETTLING_STEPS = 2,
    TRIAL_STEPS = 5,
    LEAST_CHUNKS_FOR_TRIAL = 4 * TRIAL_STEPS
};

struct trial {
    int64_t started, cached_ns;
    bool bypass; /* write past the cache */
};

static void advance_trial(struct trial *trial, size_t step)
{
    if (step == SETTLING_STEPS || step == TRIAL_STEPS + SETTLING_STEPS)
        trial->started = gang_clock_ns(CLOCK_MONOTONIC);
    if (step == TRIAL_STEPS) {
        trial->cached_ns = gang_clock_ns(CLOCK_MONOTONIC) - trial->started;
        trial->bypass = true;
    }
    if (step == (size_t)2 * TRIAL_STEPS)
        trial->bypass = gang_clock_ns(CLOCK_MONOTONIC) - trial->started < trial->cached_ns;
}

/* A page has a slice for each rank that is to read from it. */
static size_t slice_size(const struct gang_shm *shm)
{
    size_t ranks = (size_t)shm->count;
    size_t unit = ranks * LINE <= GANG_PAGE_SIZE ? LINE : sizeof(double);
    return GANG_PAGE_SIZE / (ranks * unit) * unit;
}

struct span {
    size_t offset, size;
};

static struct span slice_of(const struct slicing *slicing, size_t chunk, int local)
{
    size_t offset = (chunk * (size_t)slicing->ranks + (size_t)local) * slicing->slice;
    return (struct span){
        offset, offset < slicing->total ? GANG_MIN(slicing->slice, slicing->total - offset) : 0};
}

static void stage(struct gang_group *group, const struct slicing *slicing, size_t chunk,
                  struct gang_view *in, bool bypass)
{
    const struct gang_shm *shm = &group->shm;
    for (int local = 0; local < shm->count; local++) {
        struct span span = slice_of(slicing, chunk, local);
        char *place = gang_shm_mine(shm) + (size_t)local * slicing->slice;
        for (size_t done = 0, size; local != shm->me && done < span.size; done += size) {
            size = span.size - done;
            const char *from = gang_view_at(in, span.offset + done, &size);
            (bypass ? group->kernels->stream : memcpy)(place + done, from, size);
        }
    }
}

static void reduce_own(struct gang_group *group, const struct gang_reduction *reduction,
                       const struct slicing *slicing, size_t chunk, struct gang_view *in,
                       struct gang_view *out, bool bypass)
{
    struct gang_shm *shm = &group->shm;
    _Alignas(LINE) char block[BLOCK];
    struct span span = slice_of(slicing, chunk, shm->me);
    for (size_t done = 0, size; done < span.size; done += size) {
        size_t place = (size_t)shm->me * slicing->slice + done;
        for (int local = 0; local < shm->count; local++)
            group->sources[local] = gang_shm_theirs(shm, local) + place;
        size = GANG_MIN(span.size - done, (size_t)BLOCK);
        group->sources[shm->me] = gang_view_at(in, span.offset + done, &size);
        char *result = bypass ? block : gang_shm_mine(shm) + place;
        gang_reduce(reduction, result, group->sources, shm->count, size);
        if (bypass)
            group->kernels->stream(gang_shm_mine(shm) + place, block, size);
        if (out)
            gang_view_write(out, span.offset + done, result, size);
    }
}

static void collect(struct gang_shm *shm, const struct slicing *slicing, size_t chunk,
                    struct gang_view *out)
{
    for (int local = 0; out && local < shm->count; local++) {
        struct span span = slice_of(slicing, chunk, local);
        if (local != shm->me)
            gang_view_write(out, span.offset,
                            gang_shm_theirs(shm, local) + (size_t)local * slicing->slice,
                            span.size);
    }
}

/* Each element is reduced by one rank only, so all get the same bits. Three chunks are under way at
 * once, which takes one sync for each: a page carries the next chunk's slices for the others to
 * reduce, and in the rank's own place its result for the chunk before. */
int gang_within_allreduce(struct gang_group *group, const struct gang_reduction *reduction,
                          struct gang_view *in, struct gang_view *out, struct gang_error *error)
{
    struct gang_shm *shm = &group->shm;
    size_t ranks = (size_t)shm->count;
    size_t even = (in->size + ranks * LINE - 1) / (ranks * LINE) * LINE;
    const struct slicing slicing = {in->size, GANG_MIN(even, slice_size(shm)), shm->count};
    size_t chunks = (in->size + ranks * slicing.slice - 1) / (ranks * slicing.slice);

    struct trial trial = {0};
    for (size_t step = 0; step <= chunks; step++) {
        if (chunks >= LEAST_CHUNKS_FOR_TRIAL)
            advance_trial(&trial, step);
        if (step >= 1)
            reduce_own(group, reduction, &slicing, step - 1, in, out, trial.bypass);
        if (step >= 2)
            collect(shm, &slicing, step - 2, out);
        stage(group, &slicing, step, in, trial.bypass);
        gang_waiter_renew(&group->waiter);
        if (gang_shm_sync(shm, error) < 0)
            return -1;
    }
    collect(shm, &slicing, chunks - 1, out);
    return 0;
}

/* How much of a block travels in the slice that begins at `done`. */
static size_t left_of(const struct iovec *block, size_t done, size_t slice)
{
    return done < block->iov_len ? GANG_MIN(block->iov_len - done, slice) : 0;
}

/* Gives each of the others the next slice of its block. */
static int swap_slices(struct gang_group *group, const struct iovec *blocks, size_t done,
                       size_t longest, struct trial *trial, struct gang_error *error)
{
    struct gang_shm *shm = &group->shm;
    size_t slice = slice_size(shm);
    if (longest / slice >= LEAST_CHUNKS_FOR_TRIAL)
        advance_trial(trial, done / slice);
    for (int local = 0; local < shm->count; local++) {
        size_t size = left_of(&blocks[local], done, slice);
        if (local != shm->me && size)
            (trial->bypass ? group->kernels->stream
                           : memcpy)(gang_shm_mine(shm) + (size_t)local * slice,
                                     (char *)blocks[local].iov_base + done, size);
    }
    gang_waiter_renew(&group->waiter);
    return gang_shm_sync(shm, error);
}

int gang_within_reducescatter(struct gang_group *group, const struct gang_reduction *reduction,
                              const struct iovec *blocks, size_t longest, char *out,
                              struct gang_error *error)
{
    struct gang_shm *shm = &group->shm;
    struct trial trial = {0};
    for (size_t done = 0, slice = slice_size(shm); done < longest; done += slice) {
        if (swap_slices(group, blocks, done, longest, &trial, error) < 0)
            return -1;
        size_t size = left_of(&blocks[shm->me], done, slice);
        if (!size)
            continue;
        for (int local = 0; local < shm->count; local++)
            group->sources[local] = gang_shm_theirs(shm, local) + (size_t)shm->me * slice;
        group->sources[shm->me] = (char *)blocks[shm->me].iov_base + done;
        gang_reduce(reduction, out + done, group->sources, shm->count, size);
    }
    return 0;
}

int gang_within_alltoall(struct gang_group *group, const struct iovec *blocks, size_t longest,
                         const struct iovec *places, struct gang_error *error)
{
    struct gang_shm *shm = &group->shm;
    struct trial trial = {0};
    if (blocks[shm->me].iov_len)
        memcpy(places[shm->me].iov_base, blocks[shm->me].iov_base, blocks[shm->me].iov_len);
    for (size_t done = 0, slice = slice_size(shm); done < longest; done += slice) {
        if (swap_slices(group, blocks, done, longest, &trial, error) < 0)
            return -1;
        for (int local = 0; local < shm->count; local++) {
            size_t size = left_of(&places[local], done, slice);
            if (local != shm->me && size)
                memcpy((char *)places[local].iov_base + done,
                       gang_shm_theirs(shm, local) + (size_t)shm->me * slice, size);
        }
    }
    return 0;
}

static struct iovec part_of(char *data, const size_t *offsets, int rank, size_t done)
{
    struct iovec block = {data + offsets[rank], offsets[rank + 1] - offsets[rank]};
    size_t size = left_of(&block, done, GANG_PAGE_SIZE);
    return (struct iovec){data + offsets[rank] + (size ? done : 0), size};
}

int gang_within_allgather(struct gang_group *group, char *data, const size_t *offsets,
                          struct gang_error *error)
{
    struct gang_shm *shm = &group->shm;
    size_t longest = 0;
    for (int local = 0; shm->count > 1 && local < shm->count; local++)
        longest = GANG_MAX(longest, offsets[shm->ranks[local] + 1] - offsets[shm->ranks[local]]);
    struct trial trial = {0};
    for (size_t done = 0; done < longest; done += GANG_PAGE_SIZE) {
        if (longest / GANG_PAGE_SIZE >= LEAST_CHUNKS_FOR_TRIAL)
            advance_trial(&trial, done / GANG_PAGE_SIZE);
        struct iovec part = part_of(data, offsets, group->rank, done);
        (trial.bypass ? group->kernels->stream : memcpy)(gang_shm_mine(shm), part.iov_base,
                                                         part.iov_len);
        gang_waiter_renew(&group->waiter);
        if (gang_shm_sync(shm, error) < 0)
            return -1;
        for (int local = 0; local < shm->count; local++) {
            part = part_of(data, offsets, shm->ranks[local], done);
            if (local != shm->me)
                memcpy(part.iov_base, gang_shm_theirs(shm, local), part.iov_len);
        }
    }
    return 0;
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
        gang_waiter_renew(&group->waiter);
        if (gang_shm_sync(shm, error) < 0)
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
