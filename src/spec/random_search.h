/* The draws of a random search. `gangline sweep --random` and Python's `random_search` both use
 * this, so one seed gives the same trials in both. */
#pragma once

#include <gangline/error.h>

#include <stdbool.h>
#include <stdint.h>

enum {
    GANG_DRAW_DIGITS = 6,
    GANG_DRAW_MOST_DIGITS = 15, /* as many as the journal keeps */
};

/* Draws a number from `low` to `high` inclusive, and advances *state, which starts as the seed.
 * To choose from a list, draw a whole number from 0 to its last index.
 *
 * A number that is not whole is rounded to GANG_DRAW_DIGITS significant digits, so that it reads
 * well in a command, or to GANG_DRAW_MOST_DIGITS if the range is too narrow for that. */
GANG_API double gang_random_search_draw(uint64_t *state, double low, double high, bool is_log,
                                        bool is_whole);
