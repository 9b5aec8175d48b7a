/* The use of a task's GPUs, asked of nvidia-smi, since a static program cannot load the driver's
 * library. Asking does not block: the answer is there for a later sample. */
#pragma once

#include <jansson.h>
#include <sys/types.h>

/* `gpus` are the strings of CUDA_VISIBLE_DEVICES. NULL if there are none, or no nvidia-smi; the
 * other functions take that too. */
struct gang_gpu_sampler *gang_gpu_sampler_create(const json_t *gpus);
void gang_gpu_sampler_destroy(struct gang_gpu_sampler *sampler);

/* Does nothing while the last question is unanswered. */
void gang_gpu_sampler_ask(struct gang_gpu_sampler *sampler);

/* The last answer, borrowed: {"id", "utilization", "memory_bytes"} for each GPU; or NULL. */
json_t *gang_gpu_sampler_reading(const struct gang_gpu_sampler *sampler);

/* The process that was last started, which the caller reaps; or 0. */
pid_t gang_gpu_sampler_pid(const struct gang_gpu_sampler *sampler);
