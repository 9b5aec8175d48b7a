/* Each task's use, as `doctor --json` gives it. */
#include "doctor/doctor.h"

#include "base/json.h"

#include <math.h>

static json_t *mean_or_null(double sum, double seconds)
{
    return seconds > 0 ? json_real(round(1000 * sum / seconds) / 1000) : json_null();
}

static json_t *describe_task(const struct gang_vitals *vitals)
{
    const struct gang_stretch *steps = &vitals->stepping;
    return json_pack("{ss ss ss si so so so so so so so so}", "task", vitals->name, "host",
                     gang_json_text(vitals->task, "host"), "state",
                     gang_json_text(vitals->task, "state"), "cpus", gang_vitals_cpus(vitals),
                     "cpus_used", mean_or_null(gang_vitals_mean_cpus(vitals), 1),
                     "peak_memory_bytes", gang_json_natural(vitals->peak_memory ?: -1),
                     "memory_limit", gang_json_natural(vitals->memory_limit ?: -1), "gpu_use",
                     mean_or_null(vitals->gpu_use, vitals->gpu_seconds), "gpu_memory_bytes",
                     gang_json_natural(vitals->peak_gpu_memory ?: -1), "input",
                     mean_or_null(steps->input, steps->input > 0 ? steps->seconds : 0), "waiting",
                     mean_or_null(steps->waiting, steps->seconds), "moving",
                     mean_or_null(steps->moving, steps->seconds));
}

json_t *gang_doctor_describe_tasks(const struct gang_run_stats *stats)
{
    json_auto_t *hosts = json_object();
    GANG_EACH_TASK(stats, vitals)
        json_array_append_new(gang_json_list_within(hosts, gang_json_text(vitals->task, "host")),
                              describe_task(vitals));
    json_t *all = json_array(), *tasks;
    const char *host;
    json_object_foreach(hosts, host, tasks)
        json_array_extend(all, tasks);
    return all;
}
