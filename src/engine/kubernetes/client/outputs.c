#include "engine/kubernetes/client/outputs.h"

#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "engine/kubernetes/client/manifest.h"
#include "engine/kubernetes/messages.h"
#include "outputs/draft.h"
#include "remote/replica.h"

static int receive_one(struct gang_exec *relay, const char *folder, const char *digest,
                       struct gang_error *error)
{
    GANG_AUTO_DRAFT struct gang_draft *draft = gang_draft_of_content(folder, digest, error);
    if (!draft)
        return -1;
    gang_json_stream_send(&relay->stream, GANG_POD_MESSAGE(want, .digest = digest));
    for (;;) {
        json_auto_t *json = gang_exec_receive(relay, -1, error);
        struct gang_pod_message message;
        if (!json || gang_pod_message_decode(json, &message, error) < 0)
            return -1;
        if (message.type != GANG_POD_CONTENT)
            continue;
        size_t size = (size_t)message.content.size;
        if (size == 0)
            return gang_draft_publish(draft, error);
        if (gang_draft_write(draft, relay->stream.in.data, size, error) < 0)
            return -1;
        gang_buffer_consume(&relay->stream.in, size);
    }
}

int gang_kubernetes_receive_outputs(struct gang_exec *relay, const char *folder,
                                    const json_t *digests, struct gang_error *error)
{
    for (size_t i = 0; i < json_array_size(digests); i++)
        if (receive_one(relay, folder, gang_json_text_at(digests, i), error) < 0)
            return -1;
    return 0;
}

int gang_kubernetes_receive_all_outputs(struct gang_exec *relay, const char *folder,
                                        struct gang_error *error)
{
    json_auto_t *missing = gang_replica_missing_outputs(folder, error);
    if (!missing)
        return -1;
    return gang_kubernetes_receive_outputs(relay, folder, missing, error);
}

/* Skips what comes before the relay's "caught_up" or "over", and returns which it was; or -1. */
static int await_end_of_log(struct gang_exec *relay, struct gang_error *error)
{
    for (;;) {
        json_auto_t *json = gang_exec_receive(relay, -1, error);
        struct gang_pod_message message;
        if (!json || gang_pod_message_decode(json, &message, error) < 0)
            return -1;
        if (message.type == GANG_POD_CAUGHT_UP || message.type == GANG_POD_LOG_ENDED)
            return (int)message.type;
    }
}

int gang_kubernetes_fetch_outputs(const json_t *cluster, const char *folder, const json_t *digests,
                                  struct gang_error *error)
{
    json_t *words =
        json_pack("[sso]", "get", "pods", gang_kubectl_selector(cluster, "!" GANG_LABEL_ROLE));
    json_auto_t *found = gang_kubectl_get(cluster, words, error);
    if (!found)
        return -1;
    const json_t *pod = json_array_get(json_object_get(found, "items"), 0);
    const char *phase = gang_json_text_of(pod, "status.phase");
    if (gang_text_is(phase, "Succeeded"))
        return gang_fail_as(error, GANG_ERROR_NOT_FOUND,
                            "its coordinator's pod has ended; the outputs are on the machine "
                            "that first looked at the finished run, if any did within a week");
    if (!gang_text_is(phase, "Running"))
        return gang_fail_as(error, GANG_ERROR_NOT_FOUND,
                            "they were lost with its coordinator's pod");

    GANG_AUTO_EXEC struct gang_exec relay = GANG_NO_EXEC;
    words = json_pack("[so]", "relay", json_sprintf("--offset=%lld", (long long)INT64_MAX / 2));
    json_auto_t *hello =
        gang_exec_open(&relay, cluster, gang_json_text_of(pod, "metadata.name"), words, error);
    int end = hello ? await_end_of_log(&relay, error) : -1;
    if (end < 0)
        return -1;
    bool is_over = end == GANG_POD_LOG_ENDED && gang_replica_is_over(folder);
    int result = is_over ? gang_kubernetes_receive_all_outputs(&relay, folder, error)
                         : gang_kubernetes_receive_outputs(&relay, folder, digests, error);
    gang_json_stream_send(&relay.stream, GANG_POD_MESSAGE(bye, .has_all = is_over && result == 0));
    return result;
}
