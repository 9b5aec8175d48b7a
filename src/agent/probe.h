/* Finding out which of the other hosts' addresses this one can reach. An address counts only if
 * the agent that answers there knows the job's secret and is in the slot that was meant. */
#pragma once

#include "agent/uplink.h"

struct gang_prober *gang_prober_create(int slot, const struct gang_key *secret,
                                       struct gang_uplink *uplink, struct gang_error *error);
void gang_prober_destroy(struct gang_prober *prober);

/* Where it answers the probes of others. */
int gang_prober_port(const struct gang_prober *prober);

/* Carries out the coordinator's order, in place of any earlier one, and reports on the reliable
 * channel. */
void gang_prober_start(struct gang_prober *prober, const struct gang_message_probe *order);
