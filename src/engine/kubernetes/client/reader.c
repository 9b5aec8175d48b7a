#include "engine/kubernetes/client/reader.h"

#include "base/json.h"
#include "base/memory.h"
#include "base/units.h"
#include "engine/kubernetes/client/await_pod.h"
#include "engine/kubernetes/client/manifest.h"

/* A new reference to the run's anchor, or NULL. */
static json_t *find_anchor(const json_t *cluster, struct gang_error *error)
{
    const char *claim = gang_json_text(cluster, "claim");
    json_t *words =
        json_pack("[soos]", "get", json_sprintf("configmap/%s", gang_json_text(cluster, "id")),
                  json_sprintf("persistentvolumeclaim/%s", claim), "--ignore-not-found");
    json_auto_t *found = gang_kubectl_get(cluster, words, error);
    if (!found)
        return NULL;
    const json_t *items = json_object_get(found, "items");
    if (json_array_size(items) == 2 &&
        !gang_json_at(json_array_get(items, 1), "metadata.deletionTimestamp"))
        return json_incref(json_array_get(items, 0));
    gang_fail_as(error, GANG_ERROR_NOT_FOUND, "its ConfigMap or its claim %s has been deleted",
                 claim);
    return NULL;
}

/* The Job comes first, so that it can own the rest from the start. */
static int create_objects(struct gang_reader *reader, struct gang_manifest *manifest,
                          const json_t *cluster, const json_t *anchor, struct gang_error *error)
{
    json_auto_t *supplies = gang_manifest_supplies(manifest, NULL, error);
    if (!supplies)
        return -1;
    json_t *job = gang_manifest_reader(manifest, anchor);
    if (!job)
        return gang_fail(error, "the ConfigMap %s is damaged", gang_json_text(cluster, "id"));
    json_auto_t *made = json_object();
    if (gang_kubectl_create(cluster, json_pack("[o]", job), made, error) < 0)
        return -1;
    reader->cluster = json_deep_copy(cluster);
    json_object_set_new(reader->cluster, "id", json_string(manifest->id));
    json_object_del(reader->cluster, "waits");
    json_auto_t *owners =
        json_pack("[o]", gang_manifest_reference("Job", json_object_get(made, manifest->id)));
    for (size_t i = 0; i < json_array_size(supplies); i++)
        json_object_set(json_object_get(json_array_get(supplies, i), "metadata"), "ownerReferences",
                        owners);
    return gang_kubectl_create(cluster, json_incref(supplies), NULL, error);
}

json_t *gang_reader_open(struct gang_reader *reader, const json_t *cluster, json_t *words,
                         struct gang_error *error)
{
    json_auto_t *program = words;
    json_auto_t *anchor = find_anchor(cluster, error);
    if (!anchor)
        return NULL;
    GANG_AUTO_FREE char *stem = gang_format("%s-read", gang_json_text(cluster, "id"));
    GANG_AUTO_FREE char *id = gang_manifest_new_id(stem);
    struct gang_manifest manifest = {.id = id};
    if (create_objects(reader, &manifest, cluster, anchor, error) < 0)
        return NULL;
    struct gang_pod_wait wait = {reader->cluster, "a pod to read the run's volume",
                                 .words = program};
    gang_integer_parse(gang_json_text_of(anchor, "data.start_ms"), &wait.timeout_ms);
    return gang_kubernetes_await_pod(&wait, &reader->exec, error);
}

void gang_reader_close(struct gang_reader *reader)
{
    gang_exec_close(&reader->exec);
    if (!reader->cluster)
        return;
    struct gang_error ignored;
    json_t *words = json_pack("[ssss]", "delete", "--wait=false", "jobs.batch",
                              gang_json_text(reader->cluster, "id"));
    gang_kubectl_run(reader->cluster, words, NULL, NULL, &ignored);
    json_decref(reader->cluster);
    reader->cluster = NULL;
}
