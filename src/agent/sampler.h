/* Measuring a task: what its whole process tree uses, and where its time goes. */
#pragma once

#include "host/activity.h"
#include "task/gauges.h"
#include "wire/messages.h"

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/resource.h>
#include <sys/types.h>

struct gang_sampler {
    struct gang_gpu_sampler *gpus;
    int64_t started, sampled, gpus_asked; /* times */
    int64_t active;                       /* when the task was last seen to make progress */
    uint64_t activity;
    double cpu_seconds, reaped_seconds;
    int64_t peak_memory, memory_limit;

    /* As of the last sample. */
    struct gang_activity doings;
    struct gang_gauges gauges;
    double throttled_seconds; /* negative before the first */
    bool was_called;          /* on a port of its own, as TensorFlow's and PyTorch's tasks are */
};

/* `memory_limit` is 0 if the task has none of its own. */
void gang_sampler_start(struct gang_sampler *sampler, const json_t *gpus, int64_t memory_limit);
void gang_sampler_stop(struct gang_sampler *sampler);

/* Counts a process that the agent has reaped. */
void gang_sampler_reaped(struct gang_sampler *sampler, pid_t pid, const struct rusage *usage);

/* How long until the next sample is due: soon in a young task, and less often later. */
int64_t gang_sampler_wait(const struct gang_sampler *sampler);

/* A new "sample" message. `activity` is any count that rises when the task reports something. */
json_t *gang_sampler_take(struct gang_sampler *sampler, uint64_t activity);

struct gang_message_totals gang_sampler_totals(const struct gang_sampler *sampler);

/* Whether the tree holds more than `limit`; see gang_activity_measure_held. */
bool gang_sampler_exceeds(const struct gang_sampler *sampler, int64_t limit);
