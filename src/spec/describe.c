/* A job as `plan --json` and the journal give it. */
#include "spec/job.h"

#include "base/json.h"
#include "base/memory.h"
#include "spec/sweep.h"

static json_t *describe_role(const struct gang_role *role)
{
    json_t *names = json_array();
    const char *name;
    const json_t *value;
    json_object_foreach(role->program.env, name, value)
        json_array_append_new(names, json_string(name));

    bool whole = role->cpus == (double)(int)role->cpus;
    json_t *cpus =
        whole ? gang_json_natural(role->cpus > 0 ? (int)role->cpus : -1) : json_real(role->cpus);
    return json_pack(
        "{si so so sO* si sb sO ss? ss so sO}", "replicas", role->replicas, "cpus", cpus,
        "memory_bytes", gang_json_natural(role->memory ? role->memory : -1), "memory_is_request",
        role->memory_is_request ? json_true() : NULL, "gpus", GANG_MAX(role->gpus, 0), "service",
        role->service, "command", role->program.command, "image", role->program.image, "on_failure",
        gang_on_failure_names[role->on_failure], "env", names, "labels", role->program.labels);
}

static json_t *describe_seconds(int64_t ms)
{
    return ms ? json_real((double)ms / 1000) : json_null();
}

json_t *gang_job_describe(const struct gang_job *job)
{
    json_t *roles = json_object();
    for (int i = 0; i < job->role_count; i++)
        json_object_set_new(roles, job->roles[i].name, describe_role(&job->roles[i]));
    const struct gang_timeouts *limits = &job->timeouts;
    json_t *timeouts =
        json_pack("{so so so so}", "start", describe_seconds(limits->start), "run",
                  describe_seconds(limits->run), "stall", describe_seconds(limits->stall), "lost",
                  describe_seconds(limits->lost));
    return json_pack("{ss ss so si ss ss so sO ss? sO so* ss* sO}", "name", job->name, "engine",
                     job->engine, "roles", roles, "restarts", job->restarts, "success",
                     gang_success_names[job->success], "placement",
                     gang_placement_names[job->placement], "timeouts", timeouts, "files",
                     job->files, "python", job->python, "warnings", job->warnings, "sweep",
                     job->sweep ? gang_sweep_describe(job->sweep) : NULL, "engine_id",
                     job->engine_id, "setting", job->setting);
}
