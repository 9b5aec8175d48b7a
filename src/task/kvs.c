#include "task/kvs.h"

#include "base/error.h"
#include "base/memory.h"
#include "task/agent_channel.h"

enum {
    TIMEOUT_MS = 5 * 60 * 1000
};

bool gang_kvs_is_available(void)
{
    return gang_agent_channel_is_offered() && !getenv("GANGLINE_TRIAL");
}

json_t *gang_kvs_offer(const char *key, json_t *offer, struct gang_error *error)
{
    struct gang_agent_channel agent;
    struct gang_frame answer = {0};
    if (gang_agent_channel_open(&agent, error) < 0)
        return NULL;
    json_t *question = json_pack("{ss ss sO*}", "type", "agree", "key", key, "value", offer);
    if (gang_agent_channel_send(&agent, question, NULL, 0, error) == 0 &&
        gang_agent_channel_receive(&agent, &answer, TIMEOUT_MS, error) == 0)
        gang_fail_as(error, GANG_ERROR_TIMEOUT, "waited %s for the coordinator's answer",
                     gang_duration_label(TIMEOUT_MS).text);
    gang_agent_channel_close(&agent);
    return answer.head;
}
