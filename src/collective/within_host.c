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
    size_t unit = ranks * LINE <= GANG_PAGE_SIZE ? LINE : sizeof(double);
    size_t units =
        GANG_MIN((in->size + ranks * unit - 1) / (ranks * unit), GANG_PAGE_SIZE / (ranks * unit));
    const struct slicing slicing = {in->size, units * unit, shm->count};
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

int gang_within_broadcast(struct gang_group *group, int root, struct gang_view *data,
                          struct gang_error *error)
{
    struct gang_shm *shm = &group->shm;
    for (size_t offset = 0; shm->count > 1 && offset < data->size; offset += GANG_PAGE_SIZE) {
        size_t size = GANG_MIN(data->size - offset, (size_t)GANG_PAGE_SIZE);
        if (shm->me == root)
            gang_view_read(data, offset, gang_shm_mine(shm), size);
        gang_waiter_renew(&group->waiter);
        if (gang_shm_sync(shm, error) < 0)
            return -1;
        if (shm->me != root)
            gang_view_write(data, offset, gang_shm_theirs(shm, root), size);
    }
    return 0;
}
