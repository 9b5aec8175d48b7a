/* Calling the agents of an earlier coordinator, to tell them where this one listens. They cannot
 * find that out by themselves, but the journal has the port on which each of them answers probes.
 */
#pragma once

#include "coordinator/core/past.h"
#include "wire/session.h"

/* Keeps calling each agent until it answers, or for timeouts.lost. It borrows all three. */
struct gang_summons *gang_summons_start(const struct gang_past *past, const struct gang_key *secret,
                                        const char *endpoints);

/* It takes NULL too. */
void gang_summons_destroy(struct gang_summons *summons);
