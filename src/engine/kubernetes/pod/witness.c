/* The witness of a run that has no volume. The record of such a run goes with its node, and no pod
 * has the right to write the outcome to the API server. But a Job's status outlives its pods. The
 * coordinator's own Job is deleted at the end, to clean up, so this pod has a Job that stays, and
 * exits as the run did. */
#include "engine/kubernetes/pod/programs.h"

#include "base/clock.h"
#include "base/units.h"
#include "engine/kubernetes/layout.h"
#include "engine/kubernetes/messages.h"
#include "wire/blocking_channel.h"

#include <signal.h>

enum {
    PAUSE_MS = 1000,
    ANSWER_MS = 5000,
};

/* Returns 1 with the outcome, 0 while the run goes on, and -1 if the coordinator does not answer.
 */
static int ask(const char *provider, const struct gang_key *secret, bool *has_succeeded,
               struct gang_error *error)
{
    __attribute__((cleanup(gang_blocking_channel_close))) struct gang_blocking_channel channel;
    struct gang_frame answer = {0};
    if (gang_blocking_channel_open(&channel, provider, secret, ANSWER_MS, error) < 0 ||
        gang_blocking_channel_send(&channel, GANG_POD_MESSAGE(inquire, ), NULL, 0, ANSWER_MS,
                                   error) < 0)
        return -1;
    gang_fail(error, "no answer");
    if (gang_blocking_channel_receive(&channel, &answer, ANSWER_MS, error) <= 0)
        return -1;
    json_auto_t *head = answer.head;
    struct gang_pod_message message;
    if (gang_pod_message_decode(head, &message, error) < 0 || message.type != GANG_POD_OUTCOME)
        return 0;
    *has_succeeded = message.outcome.has_succeeded;
    return 1;
}

int gang_pod_witness(const char *provider, int64_t timeout_ms, struct gang_error *error)
{
    signal(SIGTERM, gang_pod_quit);
    struct gang_key secret;
    if (gang_pod_read_secret(&secret, error) < 0)
        return -1;
    for (int64_t last_answer = gang_now_ms(); gang_now_ms() - last_answer < timeout_ms;
         gang_sleep_ms(PAUSE_MS)) {
        bool has_succeeded = false;
        int result = ask(provider, &secret, &has_succeeded, error);
        if (result > 0)
            return has_succeeded ? 0 : GANG_WITNESS_OF_FAILURE;
        if (result == 0)
            last_answer = gang_now_ms();
    }
    return gang_fail_in(error, "waited %s for the coordinator at %s",
                        gang_duration_label(timeout_ms).text, provider);
}
