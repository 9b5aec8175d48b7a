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

static int receive_answer(struct gang_agent_channel *agent, json_t **value, json_t **hosts,
                          struct gang_error *error)
{
    struct gang_frame frame;
    struct gang_message answer;
    int result = gang_agent_channel_receive(agent, &frame, &answer, TIMEOUT_MS, error);
    json_auto_t *head = frame.head;
    if (result < 0)
        return -1;
    if (result == 0)
        return gang_fail_as(error, GANG_ERROR_TIMEOUT, "waited %s for the coordinator's answer",
                            gang_duration_label(TIMEOUT_MS).text);
    if (answer.type != GANG_MESSAGE_AGREED)
        return gang_fail(error, "this task's agent sent another message than the answer");
    *value = json_incref(answer.agreed.value);
    *hosts = json_incref(answer.agreed.hosts);
    return 0;
}

static int ask(const char *key, json_t *offer, json_t **value, json_t **hosts,
               struct gang_error *error)
{
    __attribute__((cleanup(gang_agent_channel_close))) struct gang_agent_channel agent;
    if (gang_agent_channel_open(&agent, error) < 0)
        return -1;
    json_t *question = GANG_MESSAGE(agree, .key = key, .value = offer);
    if (gang_agent_channel_send(&agent, question, NULL, 0, error) < 0)
        return -1;
    return receive_answer(&agent, value, hosts, error);
}

json_t *gang_kvs_offer(const char *key, json_t *offer, struct gang_error *error)
{
    json_t *value = NULL;
    json_auto_t *hosts = NULL;
    if (ask(key, offer, &value, &hosts, error) == 0 && !value)
        gang_fail_memory(error); /* the offer could not be made */
    return value;
}

int gang_kvs_get(const char *key, json_t **value, json_t **hosts, struct gang_error *error)
{
    return ask(key, NULL, value, hosts, error);
}

int gang_kvs_offer_number(const char *key, int64_t *number, struct gang_error *error)
{
    if (!gang_kvs_is_available())
        return 0;
    json_auto_t *own = json_integer(*number);
    json_auto_t *standing = gang_kvs_offer(key, own, error);
    if (json_is_integer(standing))
        *number = json_integer_value(standing);
    return standing ? 0 : -1;
}
