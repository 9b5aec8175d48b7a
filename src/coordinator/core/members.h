/* Who is in the collectives. When every rank has asked to join, each is told where the others
 * listen, and that is one generation. A rank that goes is announced, since a peer that waits on
 * shared memory, or on a host that has vanished, would learn of it in no other way.
 *
 * An elastic gang does not wait for absent tasks, unless it has too few or says that it needs them.
 * When one asks to join, the members are told, and regroup at a moment of their choosing. */
#pragma once

#include "coordinator/core/state.h"

/* Tells the ranks that wait to join that `gone` never will. */
void gang_members_refuse_joiners(struct gang_core *core, const struct gang_seat *gone);

/* Takes back its request to join, if it has made one. */
void gang_members_withdraw(struct gang_core *core, struct gang_seat *seat);

/* Forms the next generation, if all ranks that it must have have asked to join. */
void gang_members_regroup(struct gang_core *core);

/* The seat that has this rank in the collectives, or NULL. */
struct gang_seat *gang_members_find(const struct gang_core *core, int member);

void gang_members_join(struct gang_core *core, struct gang_seat *seat,
                       const struct gang_message_join *message);
void gang_members_note_wait(struct gang_core *core, struct gang_seat *seat,
                            const struct gang_message_waiting *message);

/* Tells `seat` which ranks it is waiting for. */
void gang_members_list_missing(struct gang_core *core, struct gang_seat *seat);

void gang_members_leave(struct gang_core *core, struct gang_seat *seat, const char *reason,
                        bool lost);
