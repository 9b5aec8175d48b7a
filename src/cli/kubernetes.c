/* gangline kubernetes: the programs that the Kubernetes engine starts, in pods and beside kubectl.
 */
#include "base/text.h"
#include "base/units.h"
#include "cli/command.h"
#include "engine/kubernetes/client/client.h"
#include "engine/kubernetes/pod/programs.h"

static int run(const struct gang_arguments *arguments, struct gang_error *error)
{
    const char *program = arguments->operands[0];
    int64_t offset = 0;
    struct gang_pod_init_setup pod_init = {gang_option_value(arguments, "--provider"),
                                           gang_option_value(arguments, "--role"),
                                           .stays = gang_option_value(arguments, "--stay") != NULL};
    gang_duration_parse(gang_option_value(arguments, "--timeout") ?: "", &pod_init.timeout_ms);
    gang_integer_parse(gang_option_value(arguments, "--offset") ?: "", &offset);
    if (gang_option_number(arguments, "--port", &pod_init.port, error) < 0)
        return -1;
    if (gang_text_is(program, "client"))
        return gang_kubernetes_client_run();
    if (gang_text_is(program, "coordinator"))
        return gang_pod_coordinate(pod_init.timeout_ms, error);
    if (gang_text_is(program, "receive"))
        return gang_pod_receive(error);
    if (gang_text_is(program, "relay"))
        return gang_pod_relay(offset, gang_option_value(arguments, "--wait") != NULL, error);
    if (gang_text_is(program, "init") && pod_init.provider && pod_init.role)
        return gang_pod_init(&pod_init, error);
    return gang_fail(error, "to run a job there, write: gangline run --on kubernetes");
}

static const struct gang_option options[] = {
    {"--provider", .value = "ENDPOINT"},
    {"--role", .value = "NAME"},
    {"--timeout", .value = "TIME"},
    {"--port", .value = "N"},
    {"--stay"},
    {"--offset", .value = "N"},
    {"--wait"},
    {0},
};

const struct gang_subcommand gang_cli_kubernetes = {
    .name = "kubernetes",
    .usage = "client | coordinator | receive | relay | init",
    .options = {options},
    .least_operands = 1,
    .most_operands = 1,
    .run = run,
};
