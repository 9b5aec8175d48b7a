/* The coordinator's pod after its run has ended. */
#pragma once

#include "wire/session.h"

/* Returns when no client is reading, and one has fetched what only this pod has: the outputs, and
 * with `is_thinned` what the summary lacks. It gives up on that after a time. */
void gang_pod_linger(const struct gang_key *secret, bool is_thinned);
