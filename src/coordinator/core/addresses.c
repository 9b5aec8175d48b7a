#include "coordinator/core/addresses.h"

#include "base/json.h"
#include "base/socket.h"
#include "base/text.h"

static const json_t *candidates(const struct gang_host *host)
{
    return host->prober->agent->addresses;
}

static json_t *describe_target(const struct gang_host *host)
{
    int port = host->prober->agent->probe_port;
    json_auto_t *endpoints = json_array();
    for (size_t i = 0; i < json_array_size(candidates(host)); i++) {
        const char *address = gang_json_text(json_array_get(candidates(host), i), "address");
        json_array_append_new(endpoints, json_string(gang_endpoint(address, port).text));
    }
    return GANG_MESSAGE(probe_target, .slot = host->prober->slot, .endpoints = endpoints);
}

void gang_addresses_probe(struct gang_core *core)
{
    core->reports_missing = core->host_count > 1 ? core->host_count : 0;
    if (!core->reports_missing)
        return;
    json_auto_t *targets = json_array();
    for (int i = 0; i < core->host_count; i++) {
        json_decref(core->hosts[i].report);
        core->hosts[i].report = NULL;
        json_array_append_new(targets, describe_target(&core->hosts[i]));
    }
    /* The first try does not wait out an address that swallows packets. */
    bool hasty = core->probe_tries++ == 0;
    core->probe_round++;
    json_auto_t *message =
        GANG_MESSAGE(probe, .round = core->probe_round, .hasty = hasty, .targets = targets);
    for (int i = 0; i < core->host_count; i++)
        gang_seat_send(core, core->hosts[i].prober, json_incref(message));
}

void gang_addresses_report(struct gang_core *core, const struct gang_seat *seat,
                           const struct gang_message_probed *report)
{
    struct gang_host *host = &core->hosts[seat->host];
    if (host->prober != seat || host->report || report->round != core->probe_round)
        return;
    host->report = json_incref(report->results);
    core->reports_missing--;
}

/* A host that failed to reach this address of `target`, and why; or NULL if none did. */
static const struct gang_host *find_failed_host(const struct gang_core *core, int target,
                                                size_t address, const char **reason)
{
    for (int from = 0; from < core->host_count; from++) {
        const json_t *results = core->hosts[from].report;
        const json_t *result = json_array_get(json_array_get(results, (size_t)target), address);
        if (from != target && !json_is_true(result)) {
            *reason = json_is_string(result) ? json_string_value(result) : "no answer";
            return &core->hosts[from];
        }
    }
    return NULL;
}

int gang_addresses_settle(struct gang_core *core, struct gang_error *error)
{
    for (int target = 0; target < core->host_count; target++) {
        struct gang_host *host = &core->hosts[target];
        struct gang_list failures = {0};
        host->address = NULL;
        for (size_t i = 0; !host->address && i < json_array_size(candidates(host)); i++) {
            const json_t *candidate = json_array_get(candidates(host), i);
            const char *reason;
            const struct gang_host *failed = find_failed_host(core, target, i, &reason);
            if (failed)
                gang_list_add(&failures, "%s from %s (%s)", gang_json_text(candidate, "address"),
                              gang_seat_host(failed->prober), reason);
            else
                host->address = candidate;
        }
        if (!host->address)
            return gang_fail(error,
                             "%s on %s has no address that all of its peers can reach; tried %s; "
                             "check the routes and firewalls between the hosts",
                             gang_seat_name(host->prober).text, gang_seat_host(host->prober),
                             gang_list_text(&failures));
    }
    return 0;
}
