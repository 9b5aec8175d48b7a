#include "collective/between_gpus.h"

#include "base/memory.h"
#include "collective/allreduce.h"
#include "collective/nccl_plan.h"
#include "collective/transport/cuda.h"
#include "collective/transports.h"

enum {
    CHECKED_COUNT = 1 << 16
};

static bool suits_nccl(const struct gang_group *group, const struct gang_match *match)
{
    for (int rank = 0; rank < group->size; rank++)
        if (match->parts[rank].entry.memory != GANG_ON_GPU_WITH_NCCL ||
            match->parts[rank].is_stand_in)
            return false;
    const struct gang_entry *entry = &match->parts[0].entry;
    if (!gang_kind_reduces(entry->kind))
        return true;
    /* NCCL's minimum and maximum pass over a NaN, and its mean of integers can overflow. */
    bool is_float = gang_types[entry->type].is_float;
    bool differs =
        is_float ? entry->op == GANG_MIN || entry->op == GANG_MAX : entry->op == GANG_MEAN;
    if (differs || !gang_nccl_has_type(entry->type))
        return false;
    /* It takes a weight in the tensor's own type, for which 16 bits are too few. */
    return gang_allreduce_is_plain(group, match) ||
           (entry->kind == GANG_ALLREDUCE && gang_types[entry->type].size >= sizeof(float));
}

static int meet_on_host(struct gang_group *group, struct gang_error *error)
{
    return gang_allreduce_sum(group, &(uint8_t){0}, 1, GANG_UINT8, error);
}

/* The launch comes first, so that the GPU need not wait for the host. The steps after it tell apart
 * this rank's computing, its waiting for the others, and the transfer, as the gauges need. */
static int run_batch(struct gang_group *group, const struct gang_nccl_batch *batch,
                     const struct gang_gpu_place *place, struct gang_error *error)
{
    struct gang_gpus *gpus = &group->gpus;
    if (gang_nccl_launch(gpus->nccl, batch, error) < 0)
        return -1;
    int64_t launched = gang_gauge_now();
    gang_waiter_renew(&group->waiter);
    group->waiter.awaits = GANG_AWAITS_OWN_GPU;
    if (gang_nccl_await(gpus->nccl, place, error) < 0)
        return -1;
    group->waiter.awaits = GANG_AWAITS_NCCL;
    int64_t computed = gang_gauge_now();
    if (meet_on_host(group, error) < 0)
        return -1;
    gpus->computing_time += computed - launched;
    gpus->waiting_time += gang_gauge_now() - computed;
    if (gang_nccl_await(gpus->nccl, NULL, error) < 0)
        return -1;
    /* Our kernel can end while a peer still reads from us. No rank may go on, and perhaps exit,
     * until all have their results. */
    return meet_on_host(group, error);
}

/* Small whole numbers, so that the sums are exact in any order. Each rank has its own factor, which
 * also checks what a mean with uneven weights relies on. */
static int compare_with_host(struct gang_group *group, float *on_gpu, struct gang_error *error)
{
    GANG_AUTO_FREE float *expected = calloc(2 * (size_t)CHECKED_COUNT, sizeof(float));
    if (!expected)
        return gang_fail_memory(error);
    float *found = expected + CHECKED_COUNT, factor = (float)(group->rank % 3 + 1);
    for (int i = 0; i < CHECKED_COUNT; i++) {
        found[i] = (float)((i + 7 * group->rank) % 251);
        expected[i] = factor * found[i];
    }
    struct gang_nccl_call call = {GANG_NCCL_ALLREDUCE, on_gpu, on_gpu, CHECKED_COUNT};
    const struct gang_nccl_batch batch = {GANG_FLOAT32, GANG_SUM, true, factor, &call, 1};
    const struct gang_tensor up = {found, on_gpu, CHECKED_COUNT},
                             down = {on_gpu, found, CHECKED_COUNT};
    if (gang_cuda_copy(NULL, &up, 1, sizeof(float), error) < 0 ||
        run_batch(group, &batch, &(struct gang_gpu_place){0}, error) < 0 ||
        gang_cuda_copy(NULL, &down, 1, sizeof(float), error) < 0 ||
        gang_allreduce_sum(group, expected, CHECKED_COUNT, GANG_FLOAT32, error) < 0)
        return -1;
    for (int i = 0; i < CHECKED_COUNT; i++)
        if (found[i] != expected[i])
            return gang_fail(error,
                             "NCCL failed its check on rank %d: an all-reduce gave %g where the "
                             "hosts' gave %g; unset GANGLINE_TRANSPORT to go without NCCL",
                             group->rank, found[i], expected[i]);
    return 0;
}

/* `*memory` is for the caller to free. */
static int start_nccl(struct gang_group *group, void **memory, struct gang_error *error)
{
    struct gang_gpus *gpus = &group->gpus;
    struct gang_nccl_id id = {0}; /* the sum of rank 0's and the others' zeroes */
    if (!(gpus->nccl = gang_nccl_open(&group->waiter, error)) ||
        !(*memory = gang_cuda_allocate(CHECKED_COUNT * sizeof(float), error)) ||
        (group->rank == 0 && gang_nccl_make_id(gpus->nccl, &id, error) < 0) ||
        gang_allreduce_sum(group, &id, sizeof id, GANG_UINT8, error) < 0 ||
        gang_nccl_connect(gpus->nccl, &id, group->rank, group->size, error) < 0 ||
        compare_with_host(group, *memory, error) < 0)
        return -1;
    gpus->has_passed_check = true;
    return gang_transports_report(group, error);
}

static int count_result(struct gang_group *group, const struct gang_match *match,
                        const struct gang_operation *operation, struct gang_gathering *gathering,
                        struct gang_error *error)
{
    size_t ranks = (size_t)group->size, me = (size_t)group->rank;
    if (operation->kind == GANG_REDUCESCATTER) {
        gathering->count = operation->splits[me];
        return 0;
    }
    if (operation->kind == GANG_ALLGATHER) {
        for (size_t from = 0; from < ranks; from++)
            gathering->count += match->parts[from].entry.count;
        return 0;
    }
    if (!(gathering->table = calloc(ranks * ranks, sizeof *gathering->table)))
        return gang_fail_memory(error);
    for (size_t to = 0; to < ranks; to++)
        gathering->table[to * ranks + me] = operation->splits[to];
    if (gang_allreduce_sum(group, gathering->table, ranks * ranks, GANG_UINT64, error) < 0)
        return -1;
    for (size_t from = 0; from < ranks; from++)
        gathering->count += gathering->table[me * ranks + from];
    return 0;
}

/* Returns whether every rank has room for its result. A framework keeps the memory that it has
 * freed, so a GPU can be full for us and not for it. */
static int allocate_result(struct gang_group *group, const struct gang_match *match,
                           const struct gang_operation *operation, struct gang_gathering *gathering,
                           struct gang_error *error)
{
    if (count_result(group, match, operation, gathering, error) < 0)
        return -1;
    gathering->result =
        gang_cuda_allocate(gathering->count * gang_types[operation->type].size, error);
    uint32_t full = !gathering->result;
    if (gang_allreduce_sum(group, &full, 1, GANG_UINT32, error) < 0)
        return -1;
    return gathering->result && full == 0;
}

/* Returns as gang_between_gpus_execute does. */
static int execute(struct gang_group *group, const struct gang_match *match,
                   const struct gang_operation *operation, struct gang_gathering *gathering,
                   struct gang_error *error)
{
    int has_room = 1;
    if (gang_kind_gathers(operation->kind) &&
        (has_room = allocate_result(group, match, operation, gathering, error)) <= 0)
        return has_room;

    struct gang_nccl_batch batch = {0};
    bool has_run = gang_cuda_follow(operation->gpu, error) == 0 &&
                   gang_nccl_plan(group, match, operation, gathering, &batch, error) == 0 &&
                   run_batch(group, &batch, operation->gpu, error) == 0;
    free(batch.calls);
    return has_run ? 1 : -1;
}

int gang_between_gpus_execute(struct gang_group *group, const struct gang_match *match,
                              const struct gang_operation *operation, struct gang_error *error)
{
    if (!suits_nccl(group, match))
        return 0;
    void *checked = NULL;
    struct gang_gathering gathering = {0};
    group->waiter.awaits = GANG_AWAITS_NCCL;
    int result = group->gpus.nccl ? 0 : start_nccl(group, &checked, error);
    if (result == 0)
        result = execute(group, match, operation, &gathering, error);
    group->waiter.awaits = GANG_AWAITS_PEERS;
    free(gathering.table);
    if (result < 0)
        gang_transports_give_up(group, error);
    /* To free memory waits for the GPU, so it is left alone if that will never be idle. */
    if (group->gpus.is_stuck)
        return -1;
    gang_cuda_free(checked);
    if (result <= 0 || !gathering.result) {
        gang_cuda_free(gathering.result);
        return result;
    }
    const struct gang_gpu_result own = {gathering.result, .is_on_gpu = true};
    return gang_gpu_result_give(operation->gathered, own, gathering.count, error) < 0 ? -1 : 1;
}
