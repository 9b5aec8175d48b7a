/* Following a run: by its replication log while the coordinator's pod runs, and by its summary
 * afterwards. */
#pragma once

#include "remote/follower.h"

/* As `follow` in engine/engine.h. */
int gang_kubernetes_follow(struct gang_follower *follower, struct gang_error *error);
