#include "collective/nccl_plan.h"

#include "base/memory.h"
#include "collective/allreduce.h"
#include "collective/transport/cuda.h"

static void add_call(struct gang_nccl_batch *batch, struct gang_nccl_call call)
{
    if (call.count)
        batch->calls[batch->count++] = call;
}

static int plan_allreduce(const struct gang_group *group, const struct gang_match *match,
                          const struct gang_operation *operation, struct gang_nccl_batch *batch,
                          struct gang_error *error)
{
    if (!gang_allreduce_is_plain(group, match)) {
        batch->is_scaled = true;
        batch->factor = gang_reduction_prescale(group, match, &(struct gang_reduction){0});
    }
    for (size_t i = 0; i < operation->tensor_count; i++) {
        struct gang_tensor tensor = operation->tensors[i];
        /* A rank of weight 0 must add nothing, and 0 times a NaN is a NaN. */
        if (batch->is_scaled && batch->factor == 0 && tensor.count) {
            tensor.input = tensor.output;
            if (gang_cuda_zero(tensor.output, tensor.count * gang_types[batch->type].size, error) <
                0)
                return -1;
        }
        add_call(batch, (struct gang_nccl_call){GANG_NCCL_ALLREDUCE, tensor.input, tensor.output,
                                                tensor.count});
    }
    return 0;
}

static void plan_broadcast(const struct gang_group *group, const struct gang_operation *operation,
                           struct gang_nccl_batch *batch)
{
    for (size_t i = 0; i < operation->tensor_count; i++) {
        const struct gang_tensor *tensor = &operation->tensors[i];
        const void *input = operation->root == group->rank ? tensor->input : tensor->output;
        add_call(batch, (struct gang_nccl_call){GANG_NCCL_BROADCAST, input, tensor->output,
                                                tensor->count * gang_types[batch->type].size,
                                                operation->root});
    }
}

/* NCCL's own all-gather and reduce-scatter need blocks of one size, so these two make a call for
 * each rank's block. A pointer that only the root uses is given a valid value all the same. */
static void plan_allgather(const struct gang_group *group, const struct gang_match *match,
                           const struct gang_operation *operation, char *block,
                           struct gang_nccl_batch *batch)
{
    for (int rank = 0; rank < group->size; rank++) {
        size_t size = match->parts[rank].entry.count * gang_types[batch->type].size;
        const void *input = rank == group->rank ? operation->tensors->input : block;
        add_call(batch, (struct gang_nccl_call){GANG_NCCL_BROADCAST, input, block, size, rank});
        block += size;
    }
}

static void plan_reducescatter(const struct gang_group *group,
                               const struct gang_operation *operation, char *result,
                               struct gang_nccl_batch *batch)
{
    const char *block = operation->tensors->input;
    for (int rank = 0; rank < group->size; rank++) {
        size_t count = operation->splits[rank];
        add_call(batch, (struct gang_nccl_call){GANG_NCCL_REDUCE, block, result, count, rank});
        block += count * gang_types[batch->type].size;
    }
}

static void plan_alltoall(const struct gang_group *group, const struct gang_operation *operation,
                          const struct gang_gathering *gathering, struct gang_nccl_batch *batch)
{
    size_t item = gang_types[batch->type].size;
    const uint64_t *arriving = gathering->table + (size_t)group->rank * (size_t)group->size;
    const char *input = operation->tensors->input;
    char *output = gathering->result;
    for (int rank = 0; rank < group->size; rank++) {
        size_t sent = operation->splits[rank] * item, received = arriving[rank] * item;
        add_call(batch, (struct gang_nccl_call){GANG_NCCL_SEND, input, NULL, sent, rank});
        add_call(batch, (struct gang_nccl_call){GANG_NCCL_RECEIVE, NULL, output, received, rank});
        input += sent;
        output += received;
    }
}

int gang_nccl_plan(const struct gang_group *group, const struct gang_match *match,
                   const struct gang_operation *operation, const struct gang_gathering *gathering,
                   struct gang_nccl_batch *batch, struct gang_error *error)
{
    size_t most_calls = operation->tensor_count + 2 * (size_t)group->size;
    *batch = (struct gang_nccl_batch){.type = operation->type,
                                      .op = operation->op,
                                      .calls = calloc(most_calls, sizeof *batch->calls)};
    if (!batch->calls)
        return gang_fail_memory(error);
    if (operation->kind == GANG_ALLREDUCE)
        return plan_allreduce(group, match, operation, batch, error);
    if (operation->kind == GANG_BROADCAST)
        plan_broadcast(group, operation, batch);
    if (operation->kind == GANG_ALLGATHER)
        plan_allgather(group, match, operation, gathering->result, batch);
    if (operation->kind == GANG_REDUCESCATTER)
        plan_reducescatter(group, operation, gathering->result, batch);
    if (operation->kind == GANG_ALLTOALL)
        plan_alltoall(group, operation, gathering, batch);
    return 0;
}
