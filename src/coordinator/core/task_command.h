/* A task's command and environment, as the order that makes its agent start it. */
#pragma once

#include "coordinator/core/state.h"

/* Starts one seat's task, or with NULL those of all that roll call found. */
void gang_launch(struct gang_core *core, struct gang_seat *only);

/* In a sweep: starts the seat's trial, or else its warm parent. */
void gang_launch_alone(struct gang_core *core, struct gang_seat *seat, int attempt);
