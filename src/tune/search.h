/* The search of `gangline tune`. It turns one knob at a time, and keeps a change only if that is
 * clearly quicker, twice. It does no I/O. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* In the order in which they are turned. */
enum gang_knob {
    GANG_KNOB_ONEDNN,
    GANG_KNOB_SPLIT, /* into how many workers each of the job's is divided */
    GANG_KNOB_INTRA,
    GANG_KNOB_INTER,
    GANG_KNOB_BLOCKTIME,
    GANG_KNOBS
};

enum {
    GANG_KNOB_UNSET = -1
};

struct gang_candidate {
    int knobs[GANG_KNOBS];
    double sum; /* of its speeds */
    int runs;
    bool has_failed;
};

struct gang_search {
    int cpus;                  /* of a worker, before it is split */
    bool is_fixed[GANG_KNOBS]; /* by the user */
    /* Returns the speed; 0 if these settings do not work; or -1 to end the search. */
    double (*measure)(void *owner, const int knobs[GANG_KNOBS]);
    void *owner;

    struct gang_candidate *trials; /* the caller frees them; the first has no knob set */
    size_t count, best;
    double scatter; /* the sum of the shares by which a repeat differed */
    int repeats;
};

/* Returns -1 if `measure` did. */
int gang_search_run(struct gang_search *search);

double gang_candidate_speed(const struct gang_candidate *trial);
