/* The variables that TonY gives a task, for a job that was written for it. */
#include "coordinator/core/state.h"

#include "base/json.h"
#include "base/memory.h"
#include "base/socket.h"
#include "base/text.h"

/* The first task of a role, or NULL. */
static const struct gang_seat *first_of(const struct gang_core *core, const char *role)
{
    for (int i = 0; i < core->seat_count; i++)
        if (gang_text_is(core->by_index[i]->role->name, role))
            return core->by_index[i];
    return NULL;
}

static json_t *count_of(const struct gang_core *core, const char *role)
{
    const struct gang_seat *first = first_of(core, role);
    return json_sprintf("%d", first ? first->role->replicas : 0);
}

static void add_mxnet(json_t *env, const struct gang_core *core, const struct gang_seat *seat)
{
    const struct gang_seat *root = first_of(core, "scheduler");
    root = root ? root : core->by_rank[0];
    json_object_update_new(
        env, json_pack("{ss ss so so so ss}", "DMLC_ROLE", seat->role->name, "DMLC_PS_ROOT_URI",
                       gang_seat_address(core, root), "DMLC_PS_ROOT_PORT",
                       json_sprintf("%d", gang_seat_port(root, GANG_TASK_PORT)), "DMLC_NUM_SERVER",
                       count_of(core, "server"), "DMLC_NUM_WORKER", count_of(core, "worker"),
                       "DMLC_LOCAL", "0"));
}

void gang_tony_add_variables(json_t *env, const struct gang_core *core,
                             const struct gang_seat *seat, json_t *cluster)
{
    const struct gang_seat *chief = core->by_rank[0];
    json_object_update_new(
        env, json_pack("{ss so so so ss so so}", "JOB_NAME", seat->role->name, "TASK_INDEX",
                       json_sprintf("%d", seat->index), "TASK_NUM", json_sprintf("%d", core->size),
                       "CLUSTER_SPEC", cluster, "IS_CHIEF", seat == chief ? "true" : "false",
                       "SESSION_ID", json_sprintf("%d", seat->task.attempt), "ATTEMPT_NUMBER",
                       json_sprintf("%d", seat->task.attempt)));
    const struct gang_seat *board = first_of(core, "tensorboard");
    if (seat == (board ? board : chief))
        json_object_set_new(env, "TB_PORT",
                            json_sprintf("%d", gang_seat_port(seat, GANG_SPARE_PORT)));
    if (gang_text_is(core->job->tony_framework, "mxnet"))
        add_mxnet(env, core, seat);
    if (!gang_text_is(core->job->tony_framework, "pytorch"))
        return;
    struct gang_label endpoint =
        gang_endpoint(gang_seat_address(core, chief), gang_seat_port(chief, GANG_TASK_PORT));
    json_object_set_new(env, "INIT_METHOD", json_sprintf("tcp://%s", endpoint.text));
    json_object_set_new(env, "WORLD", json_sprintf("%d", core->size));
}
