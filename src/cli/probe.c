/* gangline probe: what `doctor --on` runs in each slot. Its report goes back as metrics. */
#include "cli/command.h"
#include "doctor/cluster_check/cluster_check.h"

#include <limits.h>
#include <string.h>

static int probe(const struct gang_arguments *arguments, struct gang_error *error)
{
    json_auto_t *endpoints = json_array();
    for (int i = 0; i < arguments->operand_count; i++)
        for (char *rest = arguments->operands[i]; rest;)
            json_array_append_new(endpoints, json_string(strsep(&rest, ",")));
    int port;
    if (!gang_agent_channel_is_offered() ||
        gang_option_number(arguments, "--port", &port, error) < 0)
        return gang_fail(error, "the probe is started by `gangline doctor --on`, not by hand");
    __attribute__((cleanup(gang_agent_channel_close))) struct gang_agent_channel agent;
    if (gang_agent_channel_open(&agent, error) < 0)
        return -1;

    json_auto_t *report = json_object();
    int result = gang_cluster_check_bandwidth(&agent, port, endpoints, report, error);
    json_object_update_new(report, gang_cluster_check_host());
    json_t *message = GANG_MESSAGE(metrics, .values = report);
    return gang_agent_channel_send(&agent, message, NULL, 0, error) < 0 ? -1 : result;
}

const struct gang_subcommand gang_cli_probe = {
    .name = "probe",
    .usage = "--port N ENDPOINTS...",
    .options = {(const struct gang_option[]){{"--port", .value = "N"}, {0}}},
    .least_operands = 1,
    .most_operands = INT_MAX,
    .run = probe,
};
