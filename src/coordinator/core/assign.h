/* Dealing out indices, ranks, CPUs and GPUs, once roll call has shown where the agents are. */
#pragma once

#include "coordinator/core/state.h"

/* Numbers the hosts of the seats that have agents, starting with rank 0's. A host that was known
 * before keeps its address. */
void gang_assign_hosts(struct gang_core *core);

/* Also numbers the hosts, and gives each seat its index. Seats with no agent come last. */
void gang_assign_ranks(struct gang_core *core);

/* After gang_assign_ranks. Fails if a host has too few GPUs. */
int gang_assign_devices(struct gang_core *core, struct gang_error *error);

/* For a seat that got its agent while the gang ran, after gang_assign_hosts. It takes nothing away
 * from the running tasks. */
int gang_assign_newcomer(struct gang_core *core, struct gang_seat *seat, struct gang_error *error);

/* Does all of that for one seat of a sweep. */
int gang_assign_sweep_seat(struct gang_core *core, struct gang_seat *seat,
                           struct gang_error *error);

void gang_assign_clear(struct gang_core *core);

/* What a later coordinator needs to know of the seat, beyond what any "launch" event has. */
json_t *gang_assign_describe(const struct gang_core *core, const struct gang_seat *seat);

/* Gives each seat of a gang what its "launch" event says. The others get the indices that are left.
 */
void gang_assign_as_before(struct gang_core *core, const struct gang_past *past);
