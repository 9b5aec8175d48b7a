#include "task/agent_channel.h"

#include "base/json.h"
#include "base/memory.h"
#include "task/gauges.h"

#include <limits.h>
#include <sodium.h>

enum {
    WELCOME_MS = 60000
};

static const char agent_variable[] = "GANGLINE_AGENT";

static int blame_agent(struct gang_error *error)
{
    return gang_fail_as(error, error->code, "cannot talk to this task's agent: %s", error->text);
}

bool gang_agent_channel_is_offered(void)
{
    const char *endpoint = getenv(agent_variable);
    return endpoint && *endpoint;
}

int gang_agent_channel_open(struct gang_agent_channel *agent, struct gang_error *error)
{
    *agent = (struct gang_agent_channel){.channel.fd = -1};
    if (sodium_init() < 0)
        return gang_fail(error, "libsodium cannot start");
    if (gang_blocking_channel_open(&agent->channel, getenv(agent_variable), NULL, WELCOME_MS,
                                   error) < 0)
        return blame_agent(error);

    struct gang_frame message = {0};
    int result = gang_blocking_channel_receive(&agent->channel, &message, WELCOME_MS, error);
    json_auto_t *welcome = message.head;
    if (result <= 0 || !gang_key_parse(&agent->key, gang_json_text(welcome, "key"))) {
        gang_agent_channel_close(agent);
        return gang_fail(error,
                         "the agent named by %s did not admit this process; it admits only those "
                         "that its task started",
                         agent_variable);
    }
    agent->rank = gang_json_int_or(welcome, "rank", -1);
    agent->size = gang_json_int_or(welcome, "size", 1);
    snprintf(agent->address.text, sizeof agent->address.text, "%s",
             gang_json_text(welcome, "address"));
    agent->stall_ms = gang_json_integer(welcome, "stall_ms");
    agent->crowded = gang_json_flag(welcome, "crowded");
    gang_gauges_open();
    return 0;
}

void gang_agent_channel_close(struct gang_agent_channel *agent)
{
    gang_blocking_channel_close(&agent->channel);
}

int gang_agent_channel_send(struct gang_agent_channel *agent, json_t *head, const void *data,
                            size_t size, struct gang_error *error)
{
    /* An agent that is cut off from its coordinator stops reading until it is back. */
    int timeout = (int)GANG_MIN(GANG_MAX(agent->stall_ms, WELCOME_MS), INT_MAX);
    return gang_blocking_channel_send(&agent->channel, head, data, size, timeout, error) < 0
               ? blame_agent(error)
               : 0;
}

int gang_agent_channel_receive(struct gang_agent_channel *agent, struct gang_frame *message,
                               int64_t timeout_ms, struct gang_error *error)
{
    int result = gang_blocking_channel_receive(&agent->channel, message,
                                               (int)GANG_MIN(timeout_ms, INT_MAX), error);
    return result < 0 ? blame_agent(error) : result;
}
