/* What follows when an agent or its slot is lost, in a gang or in a sweep. */
#pragma once

#include "coordinator/core/state.h"

/* The agent is given up, so the engine is asked to end its slot. */
void gang_loss_of_agent(struct gang_core *core, struct gang_seat *seat, const char *reason);

/* The engine has reported that the slot has ended, which may also be in good order. */
void gang_loss_of_slot(struct gang_core *core, struct gang_seat *seat, const char *reason,
                       enum gang_cause cause);

/* A seat may have become empty, so the sweep or the elastic gang is to look for seats to fill. */
void gang_loss_note_change(struct gang_core *core);
