#include "engine/kubernetes/client/volume.h"

#include "base/json.h"
#include "base/memory.h"
#include "engine/kubernetes/client/kubectl.h"

bool gang_kubernetes_has_volume(const json_t *cluster)
{
    return *gang_json_text(cluster, "claim");
}

static int check_named_claim(const struct gang_manifest *manifest, const json_t *cluster,
                             struct gang_error *error)
{
    json_t *words =
        json_pack("[ssss]", "get", "persistentvolumeclaim", manifest->claim, "--ignore-not-found");
    json_auto_t *claim = gang_kubectl_get(cluster, words, error);
    if (!claim)
        return error->code == GANG_ERROR_DENIED ? 0 : -1; /* a pod may use it all the same */
    if (json_object_size(claim))
        return 0;
    return gang_fail(error,
                     "%s: the namespace %s has no PersistentVolumeClaim \"%s\"; create it, or see "
                     "`kubectl get pvc`",
                     gang_job_place(manifest->job, NULL, "store"),
                     gang_json_text(cluster, "namespace"), manifest->claim);
}

/* Admission gives a claim the default StorageClass, even in a dry run. So this needs no right to
 * list the classes, and it meets RBAC and quotas too. */
static int try_new_claim(const struct gang_manifest *manifest, const json_t *cluster,
                         struct gang_error *error)
{
    GANG_AUTO_BUFFER struct gang_buffer class = {0};
    json_auto_t *claim = json_pack("[o]", gang_manifest_claim(manifest, NULL));
    json_t *words = json_pack("[sssss]", "create", "--filename=-", "--dry-run=server",
                              "--validate=false", "--output=jsonpath={.spec.storageClassName}");
    if (gang_kubectl_run(cluster, words, claim, &class, error) < 0)
        return -1;
    return class.size ? 0 : gang_fail(error, "the cluster has no default StorageClass");
}

int gang_kubernetes_choose_volume(struct gang_manifest *manifest, struct gang_job *job,
                                  const json_t *cluster, struct gang_error *error)
{
    if (!manifest->claim)
        return 0;
    if (!manifest->owns_claim)
        return check_named_claim(manifest, cluster, error);
    if (try_new_claim(manifest, cluster, error) == 0)
        return 0;
    if (error->code == GANG_ERROR_TIMEOUT)
        return -1;
    if (manifest->store_class || manifest->store_bytes)
        return gang_fail_in(error, "cannot make the run's volume");
    gang_job_warn(job,
                  "the run has no volume, so it cannot outlive its coordinator's pod; set store: "
                  "pvc://NAME, or kubernetes: {store_class: \"\"} to accept that (%.400s)",
                  error->text);
    free(manifest->claim);
    manifest->claim = NULL;
    manifest->owns_claim = false;
    return 0;
}
