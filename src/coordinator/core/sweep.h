/* Keeps a sweep's seats filled and at work for as long as trials wait. There is no roll call: each
 * seat takes the next trial as soon as it can, and a seat whose slot is lost asks for another while
 * the rest go on. */
#pragma once

#include "coordinator/core/state.h"

void gang_sweep_begin(struct gang_core *core);

/* The seat's agent has called. */
void gang_sweep_welcome(struct gang_core *core, struct gang_seat *seat);

void gang_sweep_started(struct gang_core *core, struct gang_seat *seat,
                        const struct gang_message_started *message);
void gang_sweep_exited(struct gang_core *core, struct gang_seat *seat,
                       const struct gang_message_exited *message);
void gang_sweep_drained(struct gang_core *core, struct gang_seat *seat,
                        const struct gang_message_drained *message);

/* The seat's agent is lost. */
void gang_sweep_lose(struct gang_core *core, struct gang_seat *seat);

/* Gives work to the seats that are free. Returns true if it has ended the sweep instead. */
bool gang_sweep_step(struct gang_core *core);

/* Records how well the slots were used. */
void gang_sweep_tally(struct gang_core *core);
