/* Dealing out indices, ranks, CPUs and GPUs, once roll call has shown where the agents are. */
#pragma once

#include "coordinator/core/state.h"

/* Also numbers the hosts, and gives each seat its index. */
void gang_assign_ranks(struct gang_core *core);

/* After gang_assign_ranks. Fails if a host has too few GPUs. */
int gang_assign_devices(struct gang_core *core, struct gang_error *error);

/* Does all of that for one seat of a sweep. */
int gang_assign_sweep_seat(struct gang_core *core, struct gang_seat *seat,
                           struct gang_error *error);

void gang_assign_clear(struct gang_core *core);
