/* The communicators of this process's process sets, by id. */
#pragma once

#include "collective/comm.h"

enum {
    GANG_MOST_SETS = 1024
};

/* `comm` is NULL if this rank is not in the set. */
void gang_sets_put(struct gang_comm *world, int id, struct gang_comm *comm);

/* NULL if there is none. */
struct gang_comm *gang_sets_get(int id);

/* A number that no earlier set of this world has had. */
uint64_t gang_sets_next_serial(void);

/* Call before a wait on one communicator. It has threads of ours drive the others, or a rank that
 * waits on one of them for what we have submitted there would wait for ever. */
void gang_sets_help_others(const struct gang_comm *own);

/* Of the sets and of `world`, which may be NULL. */
bool gang_sets_any_lost_a_rank(struct gang_comm *world);

void gang_sets_close(void);

/* For the child of a fork. */
void gang_sets_disown(void);
