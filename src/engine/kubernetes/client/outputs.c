#include "engine/kubernetes/client/outputs.h"

#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "engine/kubernetes/client/coordinator_state.h"
#include "engine/kubernetes/client/reader.h"
#include "engine/kubernetes/client/volume.h"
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

/* For a relay that is to send none of the log. */
static json_t *relay_words(void)
{
    return json_pack("[so]", "relay", json_sprintf("--offset=%lld", (long long)INT64_MAX / 2));
}

/* Without a volume, it takes all once the run is over, so that the pod can end. */
static int fetch_through(struct gang_exec *relay, bool has_volume, const char *folder,
                         const json_t *digests, struct gang_error *error)
{
    int end = await_end_of_log(relay, error);
    if (end < 0)
        return -1;
    bool takes_all = !has_volume && end == GANG_POD_LOG_ENDED && gang_replica_is_over(folder);
    int result = takes_all ? gang_kubernetes_receive_all_outputs(relay, folder, error)
                           : gang_kubernetes_receive_outputs(relay, folder, digests, error);
    gang_json_stream_send(&relay->stream,
                          GANG_POD_MESSAGE(bye, .has_all = takes_all && result == 0));
    return result;
}

static int fetch_through_reader(const json_t *cluster, const char *folder, const json_t *digests,
                                struct gang_error *error)
{
    GANG_AUTO_READER struct gang_reader reader = GANG_NO_READER;
    json_t *words = relay_words();
    json_array_append_new(words, json_string("--in-reader"));
    json_auto_t *hello = gang_reader_open(&reader, cluster, words, error);
    return hello ? fetch_through(&reader.exec, true, folder, digests, error) : -1;
}

int gang_kubernetes_fetch_outputs(const json_t *cluster, const char *folder, const json_t *digests,
                                  struct gang_error *error)
{
    GANG_AUTO_COORDINATOR_STATE struct gang_coordinator_state state;
    if (gang_coordinator_state_read(&state, cluster, error) < 0)
        return -1;
    bool has_volume = gang_kubernetes_has_volume(cluster);
    if (gang_text_is(state.phase, "Running")) {
        GANG_AUTO_EXEC struct gang_exec relay = GANG_NO_EXEC;
        json_auto_t *hello = gang_exec_open(&relay, cluster, state.name, relay_words(), error);
        if (hello && fetch_through(&relay, has_volume, folder, digests, error) == 0)
            return 0;
        if (!has_volume || (hello && error->code == GANG_ERROR_DATA))
            return -1; /* else the pod may have been just ending */
    }
    if (has_volume)
        return fetch_through_reader(cluster, folder, digests, error);
    if (gang_text_is(state.phase, "Succeeded"))
        return gang_fail_as(error, GANG_ERROR_NOT_FOUND,
                            "its coordinator's pod has ended; the outputs are on the machine "
                            "that first looked at the finished run, if any did within a week");
    return gang_fail_as(error, GANG_ERROR_NOT_FOUND, "they were lost with its coordinator's pod");
}
