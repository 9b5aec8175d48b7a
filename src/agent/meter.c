#include "agent/meter.h"

#include "agent/gpu.h"
#include "agent/panel.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/memory.h"
#include "host/cgroup.h"

#include <math.h>

enum {
    YOUNG_MS = 30000,
    YOUNG_INTERVAL_MS = 1000,
    INTERVAL_MS = 5000
};

/* Below this share of a CPU or a GPU, a process is only waking up to find nothing to do. */
static const double least_busy = 0.03;

/* From this share of the limit on, it is worth the time to find how much of it must stay. */
static const double nearly_full = 0.8;

/* The task's, without our own nvidia-smi. */
static struct gang_pids list_processes(const struct gang_meter *meter)
{
    struct gang_pids pids = gang_tree_descendants();
    for (size_t i = 0; i < pids.count; i++)
        if (pids.items[i] == gang_gpu_meter_pid(meter->gpus))
            pids.items[i] = pids.items[--pids.count];
    return pids;
}

static struct gang_usage measure(const struct gang_meter *meter)
{
    struct gang_usage usage = {.cpu_seconds = meter->reaped_seconds};
    struct gang_pids pids = list_processes(meter);
    for (size_t i = 0; i < pids.count; i++)
        gang_usage_add(&usage, pids.items[i]);
    free(pids.items);
    return usage;
}

void gang_meter_start(struct gang_meter *meter, const json_t *gpus, int64_t memory_limit)
{
    int64_t now = gang_now_ms();
    *meter = (struct gang_meter){
        gang_gpu_meter_create(gpus), now, now, now, now, .memory_limit = memory_limit,
        .throttled_seconds = -1};
    gang_gpu_meter_ask(meter->gpus);
}

void gang_meter_stop(struct gang_meter *meter)
{
    gang_gpu_meter_destroy(meter->gpus);
    meter->gpus = NULL;
}

static double seconds(struct timeval time)
{
    return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

void gang_meter_reaped(struct gang_meter *meter, pid_t pid, const struct rusage *usage)
{
    if (pid == gang_gpu_meter_pid(meter->gpus))
        return;
    meter->reaped_seconds += seconds(usage->ru_utime) + seconds(usage->ru_stime);
    meter->peak_memory = GANG_MAX(meter->peak_memory, usage->ru_maxrss * 1024);
}

int64_t gang_meter_wait(const struct gang_meter *meter)
{
    bool young = meter->sampled - meter->started < YOUNG_MS;
    return meter->sampled + (young ? YOUNG_INTERVAL_MS : INTERVAL_MS) - gang_now_ms();
}

static json_t *rounded(double value)
{
    return json_real(round(value * 1000) / 1000);
}

/* Most are zero in most samples, and are then left out. */
static void add_if_any(json_t *message, const char *key, double value)
{
    if (round(value * 1000) > 0)
        json_object_set_new(message, key, rounded(value));
}

void gang_meter_add_totals(const struct gang_meter *meter, json_t *message)
{
    struct gang_gauges gauges;
    gang_panel_read(&gauges);
    add_if_any(message, "operations", (double)gauges.values[GANG_GAUGE_OPERATIONS]);
    add_if_any(message, "steps", (double)gauges.values[GANG_GAUGE_STEPS]);
    add_if_any(message, "steps_seconds", (double)gauges.values[GANG_GAUGE_STEPS_TIME] / 1e9);
    if (meter->was_called)
        json_object_set(message, "was_called", json_true());
    json_object_set_new(message, "cpu_seconds",
                        rounded(GANG_MAX(meter->cpu_seconds, meter->reaped_seconds)));
    json_object_set_new(message, "peak_memory_bytes", json_integer(meter->peak_memory));
}

static void add_gauges(struct gang_meter *meter, double elapsed, json_t *sample)
{
    static const char *const shares[GANG_GAUGES] = {[GANG_GAUGE_INPUT_TIME] = "input",
                                                    [GANG_GAUGE_WAITING_TIME] = "waiting",
                                                    [GANG_GAUGE_MOVING_TIME] = "moving"};
    struct gang_gauges last = meter->gauges;
    gang_panel_read(&meter->gauges);
    for (int gauge = 0; gauge < GANG_GAUGES; gauge++)
        if (shares[gauge])
            add_if_any(sample, shares[gauge],
                       (double)(meter->gauges.values[gauge] - last.values[gauge]) / 1e9 / elapsed);
    int64_t since = meter->gauges.values[GANG_GAUGE_BLOCKED_SINCE];
    double blocked = since ? (double)(gang_gauge_now() - since) / 1e9 : 0;
    if (blocked >= 1)
        json_object_update_new(sample,
                               json_pack("{so so}", "blocked_seconds", rounded(blocked),
                                         "blocked_in", gang_json_string(meter->gauges.blocked_in)));
}

static void add_doings(struct gang_meter *meter, double elapsed, json_t *sample)
{
    struct gang_pids pids = gang_tree_descendants();
    struct gang_activity last = meter->doings;
    meter->doings = gang_activity_measure(&pids);
    meter->was_called = meter->was_called || (meter->gauges.values[GANG_GAUGE_OPERATIONS] == 0 &&
                                              gang_activity_has_caller(&pids));
    if (gang_json_number(sample, "memory_bytes") > nearly_full * (double)meter->memory_limit)
        json_object_set_new(sample, "held_bytes", json_integer(gang_activity_measure_held(&pids)));
    free(pids.items);
    add_if_any(sample, "queued", (meter->doings.queued_seconds - last.queued_seconds) / elapsed);
    add_if_any(sample, "reads", (double)(meter->doings.reads - last.reads));
    add_if_any(sample, "read_bytes", (double)(meter->doings.read_bytes - last.read_bytes));

    double throttled = gang_cgroup_cpu_quota().throttled_seconds;
    if (meter->throttled_seconds >= 0)
        add_if_any(sample, "throttled", (throttled - meter->throttled_seconds) / elapsed);
    meter->throttled_seconds = throttled;
}

json_t *gang_meter_sample(struct gang_meter *meter, uint64_t activity)
{
    int64_t now = gang_now_ms();
    double elapsed = (double)GANG_MAX(now - meter->sampled, 1) / 1000;
    struct gang_usage usage = measure(meter);
    meter->memory_limit = meter->memory_limit ?: gang_cgroup_memory_limit();
    double spent = GANG_MAX(usage.cpu_seconds - meter->cpu_seconds, 0);
    double cpus = spent / elapsed;
    meter->cpu_seconds += spent;
    meter->peak_memory = GANG_MAX(meter->peak_memory, usage.memory);
    meter->sampled = now;

    json_t *gpus = gang_gpu_meter_reading(meter->gpus);
    bool busy = cpus >= least_busy || activity != meter->activity;
    for (size_t i = 0; i < json_array_size(gpus); i++)
        busy = busy || gang_json_number(json_array_get(gpus, i), "utilization") >= least_busy;
    meter->activity = activity;
    if (busy)
        meter->active = now;

    json_t *sample =
        json_pack("{ss so so sI sI si so sO*}", "type", "sample", "seconds", rounded(elapsed),
                  "cpus", rounded(cpus), "memory_bytes", (json_int_t)usage.memory, "memory_limit",
                  (json_int_t)meter->memory_limit, "threads", usage.threads, "idle_seconds",
                  rounded((double)(now - meter->active) / 1000), "gpus", gpus);
    add_gauges(meter, elapsed, sample);
    add_doings(meter, elapsed, sample);
    gang_meter_add_totals(meter, sample);
    if (now - meter->gpus_asked >= INTERVAL_MS) {
        meter->gpus_asked = now;
        gang_gpu_meter_ask(meter->gpus);
    }
    return sample;
}

bool gang_meter_exceeds(const struct gang_meter *meter, int64_t limit)
{
    struct gang_pids pids = list_processes(meter);
    bool exceeds =
        gang_activity_bound_held(&pids) > limit && gang_activity_measure_held(&pids) > limit;
    free(pids.items);
    return exceeds;
}
