/* The shared memory transport: a segment that the ranks of one host share.
 *
 * Each rank has two pages. It writes to one, and all sync; then those pages are lent to the others
 * while each writes to its second. So one sync for each step is all the locking there is.
 *
 * The memory is a memfd, passed from rank to rank over a local socket. It never has a name, so no
 * crash can leave it behind; a small /dev/shm does not limit it; and a rank that has received it
 * has thereby proved that it shares it. */
#pragma once

#include "collective/wait.h"

enum {
    GANG_PAGE_SIZE = 256 << 10
};

struct gang_shm {
    char *memory; /* NULL for a rank that is alone on its host */
    int count;    /* of ranks on this host */
    int me;       /* among those; the leader is 0 */
    const int *ranks;
    uint32_t step; /* syncs so far */
    struct gang_waiter *waiter;
};

/* Returns the descriptor of a new shared memory segment for `count` ranks. */
int gang_shm_make(int count, struct gang_error *error);

/* Fills in `memory`, when the other fields are set. */
int gang_shm_map(struct gang_shm *shm, int fd, struct gang_error *error);
void gang_shm_unmap(struct gang_shm *shm);

/* The page to write before the next sync. It has what the others left in it before the last. */
char *gang_shm_mine(const struct gang_shm *shm);

/* The page that a rank wrote before the last sync. Until the next, each part of it is either only
 * read, or used by one rank alone. An operation must not write to it before its own first sync,
 * since others may still be reading notices there. */
char *gang_shm_theirs(const struct gang_shm *shm, int local);

int gang_shm_sync(struct gang_shm *shm, struct gang_error *error);
