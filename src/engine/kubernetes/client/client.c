#include "engine/kubernetes/client/client.h"

#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "engine/kubernetes/client/kubectl.h"
#include "engine/kubernetes/client/manifest.h"

#include <string.h>

enum {
    READ_SIZE = 4096
};

int gang_kubernetes_remove(const json_t *cluster, struct gang_error *error)
{
    return gang_kubectl_run(cluster,
                            json_pack("[sssss]", "delete", "configmap",
                                      gang_json_text(cluster, "id"), "--ignore-not-found",
                                      "--wait=false"),
                            NULL, NULL, error);
}

/* `id` is NAMESPACE/NAME, where the name is the anchor's, the run's id, or that of the newest job
 * so called. */
static json_t *find(const char *id, struct gang_error *error)
{
    const char *name = strchr(id, '/') + 1;
    json_auto_t *asked = json_pack("{ss%}", "namespace", id, (size_t)(name - id - 1));
    json_auto_t *cluster = gang_kubectl_resolve(asked, error);
    json_auto_t *anchors =
        cluster ? gang_kubectl_get(
                      cluster,
                      json_pack("[sss]", "get", "configmaps", "--selector=" GANG_LABEL_RUN), error)
                : NULL;
    const json_t *anchor, *found = NULL;
    size_t i;
    json_array_foreach(json_object_get(anchors, "items"), i, anchor)
        if ((gang_text_is(gang_json_text_of(anchor, "metadata.name"), name) ||
             gang_text_is(gang_json_text_of(anchor, "data.run"), name) ||
             gang_text_is(gang_json_text_of(anchor, "data.name"), name)) &&
            strcmp(gang_json_text_of(anchor, "data.run"), gang_json_text_of(found, "data.run")) > 0)
            found = anchor;
    if (anchors && !found)
        gang_fail(error, "there is no run \"%s\" here, or in the namespace %s", name,
                  gang_json_text(cluster, "namespace"));
    if (!found)
        return NULL;
    json_object_set(cluster, "id", gang_json_at(found, "metadata.name"));
    return json_pack("{ss sO s[s]}", "type", "found", "place", cluster, "runs",
                     gang_json_text_of(found, "data.run"));
}

static json_t *obey(const json_t *order, struct gang_buffer *orders, struct gang_error *error)
{
    if (gang_json_is(order, "find"))
        return find(gang_json_text(order, "id"), error);
    if (gang_json_is(order, "follow"))
        return gang_kubernetes_follow(order, orders, error);
    return gang_kubernetes_remove(json_object_get(order, "place"), error) < 0
               ? NULL
               : json_pack("{ss}", "type", "removed");
}

int gang_kubernetes_client_run(void)
{
    GANG_AUTO_BUFFER struct gang_buffer orders = {0};
    gang_client_write(STDOUT_FILENO, json_pack("{ss}", "type", "hello"), NULL, 0);
    while (gang_buffer_read(&orders, STDIN_FILENO, READ_SIZE) > 0) {
        for (const char *line; (line = gang_buffer_take_line(&orders, NULL));) {
            json_auto_t *order = json_loads(line, 0, NULL);
            struct gang_error error;
            if (gang_json_is(order, "find") || gang_json_is(order, "follow") ||
                gang_json_is(order, "remove"))
                gang_client_write(STDOUT_FILENO,
                                  obey(order, &orders, &error)
                                      ?: json_pack("{ss so}", "type", "refused", "reason",
                                                   gang_json_string(error.text)),
                                  NULL, 0);
        }
    }
    return 0;
}
