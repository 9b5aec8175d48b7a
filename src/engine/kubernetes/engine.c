#include "engine/kubernetes/engine.h"

#include "base/json.h"
#include "base/memory.h"
#include "engine/kubernetes/client/kubectl.h"
#include "engine/kubernetes/client/submit.h"
#include "spec/sweep.h"

#include <string.h>

enum {
    SWEEP_SLOTS = 8 /* a user may not list the nodes; slots that find no room do no harm */
};

struct kubernetes {
    struct gang_engine base;
    struct gang_manifest manifest;
    bool has_manifest;
};

/* A dry run shows what RBAC, admission and quotas make of the pods. */
static int try_pods(const struct gang_manifest *manifest, const json_t *cluster,
                    struct gang_error *error)
{
    bool has_template = manifest->template != NULL;
    for (int i = 0; i < manifest->job->role_count; i++)
        has_template = has_template || manifest->job->roles[i].template;
    int result = gang_kubectl_create(cluster, gang_manifest_samples(manifest),
                                     has_template ? GANG_TRY_STRICTLY : GANG_TRY, NULL, error);
    return result < 0 && manifest->waits && strstr(error->text, "exceeded quota") ? 0 : result;
}

static int fit(struct gang_engine *engine, struct gang_job *job, struct gang_error *error)
{
    struct kubernetes *kubernetes = (struct kubernetes *)engine;
    struct gang_manifest *manifest = &kubernetes->manifest;
    gang_sweep_offer_slots(job, SWEEP_SLOTS);
    if (gang_manifest_read(manifest, job, error) < 0)
        return -1;
    kubernetes->has_manifest = true;
    json_auto_t *asked =
        json_pack("{ss? ss?}", "context", manifest->context, "namespace", manifest->namespace);
    json_auto_t *cluster = gang_kubectl_resolve(asked, error);
    if (!cluster)
        return -1;
    manifest->is_strict = false;
    int result = try_pods(manifest, cluster, error);
    if (result < 0 && (strstr(error->text, "forbidden") || strstr(error->text, "denied"))) {
        manifest->shuns_seccomp = strstr(error->text, "seccomp may not be set") != NULL;
        manifest->is_strict = !manifest->shuns_seccomp;
        result = try_pods(manifest, cluster, error);
    }
    if (result < 0)
        return gang_fail_in(error, "Kubernetes would not take the job");
    json_object_update_new(cluster,
                           json_pack("{ss sb}", "id", manifest->id, "waits", manifest->waits));
    job->cluster = json_incref(cluster);
    if (!engine->only_planning)
        job->engine_id = gang_format("%s/%s", gang_json_text(cluster, "namespace"), manifest->id);
    return 0;
}

static int submit(struct gang_engine *engine, const struct gang_job *job,
                  const struct gang_record *record, int payload, struct gang_error *error)
{
    return gang_kubernetes_submit(&((struct kubernetes *)engine)->manifest, record, payload, error);
}

static void destroy(struct gang_engine *engine)
{
    gang_manifest_release(&((struct kubernetes *)engine)->manifest);
    free(engine);
}

struct gang_engine *gang_kubernetes_engine_create(void)
{
    static const struct gang_engine_operations operations = {.fit = fit, .destroy = destroy};
    struct kubernetes *kubernetes = gang_allocate(1, sizeof *kubernetes);
    kubernetes->base = (struct gang_engine){&operations, .fd = -1, .submit = submit};
    return &kubernetes->base;
}

json_t *gang_kubernetes_manifests(struct gang_engine *engine)
{
    struct kubernetes *kubernetes = (struct kubernetes *)engine;
    struct gang_error ignored;
    if (!kubernetes->has_manifest)
        return NULL;
    json_decref(
        gang_manifest_supplies(&kubernetes->manifest, NULL, &ignored)); /* to count the parts */
    return gang_manifest_list(&kubernetes->manifest);
}
