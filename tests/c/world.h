/* A simulated engine and its agents, which a seed makes late, lost, doubled, deaf or failing. It
 * checks what must hold of the core's orders as it obeys them. */
#pragma once

#include "rig.h"

#include "agent/transcript.h"

struct slot {
    enum {
        UNASKED,
        STARTING,
        IDLE,
        RUNNING,
        DRAINING,
        ENDING,
        ENDED
    } state;
    bool told_to_stop;
    bool is_deaf;                       /* its agent does nothing */
    bool is_forgotten;                  /* nor does the engine */
    char task[32];                      /* empty unless one is alive */
    char rank[16];                      /* or empty */
    struct gang_transcript *transcript; /* the agent's own, from its hello on */
    bool is_orphan;                     /* it has yet to answer a new coordinator */
    bool is_unheard;  /* it has not been adopted, so only its transcript hears it */
    bool has_drained; /* its latest task has */
};

struct world {
    struct rig rig;
    uint64_t seed;
    int fault_odds; /* one step in so many, or 0 for none */
    int faults_left;
    int failovers_left;
    int host_count;
    int chattiness; /* how many more messages a task sends before it exits, on average */
    bool was_slow;  /* something has been late, or deaf */

    struct slot *slots;
    int count;
    int *lively; /* the slots that may yet do something */
    int lively_count;
    size_t obeyed;         /* of the rig's orders */
    json_t *tasks, *ranks; /* those that are alive, as keys */
    int generation;        /* the last, which had `member_count` members */
    size_t member_count;
    bool has_grown, has_shrunk;
    json_t *launches; /* each task's last order to start */
};

/* After the rig has been opened. It fails the test if the run does not end. */
void world_run(struct world *world);
void world_close(struct world *world);
