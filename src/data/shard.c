#include "data/shard.h"

#include "base/memory.h"
#include "data/file_start.h"
#include "data/locality.h"

enum {
    MOST_UNEVENNESS = 3 /* of whole files' shares; past it, the shards take turns at the records */
};

/* The files are laid end to end, and each shard has as many bytes as the next. */
static int deal_bytes(struct gang_plan *plan, const struct gang_fs_listing *files, size_t index,
                      size_t count, struct gang_error *error)
{
    uint64_t total = 0, at = 0;
    for (size_t i = 0; i < files->count; i++)
        total += files->entries[i].status.size;
    uint64_t begin = gang_part_begin(total, index, count);
    uint64_t end = gang_part_begin(total, index + 1, count);
    for (size_t i = 0; i < files->count && at < end; at += files->entries[i++].status.size) {
        struct gang_span span = {i, GANG_MAX(begin, at) - at,
                                 GANG_MIN(end - at, files->entries[i].status.size)};
        if (gang_plan_add(plan, span, error) < 0)
            return -1;
    }
    return 0;
}

static int larger_first(const void *one, const void *other)
{
    const struct gang_span *a = one, *b = other;
    if (a->end != b->end)
        return (a->end < b->end) - (a->end > b->end);
    return (a->file > b->file) - (a->file < b->file);
}

static int by_file(const void *one, const void *other)
{
    const struct gang_span *a = one, *b = other;
    return (a->file > b->file) - (a->file < b->file);
}

/* From the largest down, each file goes to the shard that has least so far. Returns whether the
 * shares are even enough. */
static int deal_files(struct gang_plan *plan, const struct gang_fs_listing *files, size_t index,
                      size_t count, struct gang_error *error)
{
    GANG_AUTO_FREE uint64_t *loads = calloc(count, sizeof *loads);
    if ((loads ? deal_bytes(plan, files, 0, 1, error) : gang_fail_memory(error)) < 0 ||
        !plan->spans)
        return -1;
    qsort(plan->spans, plan->count, sizeof *plan->spans, larger_first);
    size_t kept = 0;
    for (size_t i = 0; i < plan->count; i++) {
        size_t least = 0;
        for (size_t shard = 1; shard < count; shard++)
            least = loads[shard] < loads[least] ? shard : least;
        loads[least] += plan->spans[i].end;
        if (least == index)
            plan->spans[kept++] = plan->spans[i];
    }
    qsort(plan->spans, plan->count = kept, sizeof *plan->spans, by_file);
    uint64_t least = UINT64_MAX, most = 0;
    for (size_t shard = 0; shard < count; shard++) {
        least = GANG_MIN(least, loads[shard]);
        most = GANG_MAX(most, loads[shard]);
    }
    return most <= MOST_UNEVENNESS * least;
}

static size_t largest_of(const struct gang_fs_listing *files)
{
    size_t largest = 0;
    for (size_t i = 1; i < files->count; i++)
        largest = files->entries[i].status.size > files->entries[largest].status.size ? i : largest;
    return largest;
}

int gang_shard_plan(struct gang_plan *plan, const struct gang_dataset *dataset,
                    const struct gang_shard *shard, struct gang_error *error)
{
    const struct gang_fs_listing *files = &dataset->files;
    size_t count = GANG_MAX(shard->count, 1);
    struct gang_head largest = {0};
    *plan = (struct gang_plan){.stride = 1};
    if (shard->index >= count)
        return gang_fail_as(error, GANG_ERROR_ARGUMENT,
                            "there is no shard %zu of %zu; they are numbered from 0", shard->index,
                            count);
    if (count > 1 && files->count &&
        gang_dataset_head(dataset, largest_of(files), &largest, error) < 0)
        return -1;
    if (largest.is_stream) {
        int is_even = deal_files(plan, files, shard->index, count, error);
        if (is_even)
            return GANG_MIN(is_even, 0);
        gang_plan_free(plan);
        *plan = (struct gang_plan){.stride = count, .phase = shard->index};
        return deal_bytes(plan, files, 0, 1, error);
    }
    int is_dealt = shard->by_rank && count > 1 && dataset->is_remote
                       ? gang_locality_deal(plan, dataset, shard, error)
                       : 0;
    return is_dealt ? GANG_MIN(is_dealt, 0) : deal_bytes(plan, files, shard->index, count, error);
}
