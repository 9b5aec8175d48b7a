#include "tune/search.h"

#include "base/memory.h"

#include <math.h>

enum {
    MOST_VALUES = 16,
    MOST_SPLIT = 16,
    USUAL_INTER = 2, /* as in agent/environment.c */
};

static const double clear_gain = 0.02;

double gang_candidate_speed(const struct gang_candidate *trial)
{
    return trial->has_failed || !trial->runs ? 0 : trial->sum / trial->runs;
}

/* Those worth trying, other than what the knob is by default. Returns how many. */
static int list_values(const struct gang_search *search, enum gang_knob knob, int *values)
{
    int cpus = search->cpus / GANG_MAX(search->trials[search->best].knobs[GANG_KNOB_SPLIT], 1);
    int count = 0;
    switch (knob) {
    case GANG_KNOB_SPLIT:
        for (int split = 2; split <= GANG_MIN(cpus, MOST_SPLIT); split *= 2)
            values[count++] = split;
        break;
    case GANG_KNOB_INTRA:
        for (int threads = cpus / 2; threads >= GANG_MAX(cpus / 4, 1); threads /= 2)
            values[count++] = threads;
        values[count++] = 2 * cpus;
        break;
    case GANG_KNOB_INTER:
        for (int threads = 1; threads <= 2 * GANG_MIN(cpus, USUAL_INTER); threads *= 2)
            if (threads != GANG_MIN(cpus, USUAL_INTER))
                values[count++] = threads;
        break;
    default: /* off and on */
        values[count++] = 0;
        values[count++] = 1;
    }
    return count;
}

/* Returns as `measure` does. */
static double run(struct gang_search *search, size_t index)
{
    struct gang_candidate *trial = &search->trials[index];
    double speed = search->measure(search->owner, trial->knobs);
    if (speed > 0 && trial->runs) {
        search->scatter += fabs(speed / gang_candidate_speed(trial) - 1);
        search->repeats++;
    }
    trial->sum += GANG_MAX(speed, 0);
    trial->runs += speed > 0;
    trial->has_failed = speed == 0 && index != search->best;
    return speed;
}

static size_t add_trial(struct gang_search *search, struct gang_candidate trial)
{
    search->trials = gang_grow(search->trials, search->count, sizeof trial);
    trial.sum = trial.runs = 0;
    search->trials[search->count] = trial;
    return search->count++;
}

static double gain_of(const struct gang_search *search, size_t index)
{
    return gang_candidate_speed(&search->trials[index]) /
               gang_candidate_speed(&search->trials[search->best]) -
           1;
}

/* A machine's speed drifts, so one that seems quicker must show it again, next to the best so far.
 */
static int challenge(struct gang_search *search, size_t index)
{
    if (run(search, index) < 0)
        return -1;
    if (gain_of(search, index) <= clear_gain)
        return 0;
    double best = run(search, search->best), own = best < 0 ? -1 : run(search, index);
    double noise = search->scatter / GANG_MAX(search->repeats, 1);
    if (own > (1 + clear_gain) * best && gain_of(search, index) > GANG_MAX(clear_gain, noise))
        search->best = index;
    return own < 0 ? -1 : 0;
}

static int turn(struct gang_search *search, enum gang_knob knob)
{
    int values[MOST_VALUES];
    for (int count = list_values(search, knob, values), i = 0; i < count; i++) {
        size_t index = add_trial(search, search->trials[search->best]);
        search->trials[index].knobs[knob] = values[i];
        if (challenge(search, index) < 0)
            return -1;
    }
    return 0;
}

int gang_search_run(struct gang_search *search)
{
    struct gang_candidate first = {0};
    for (int knob = 0; knob < GANG_KNOBS; knob++)
        first.knobs[knob] = GANG_KNOB_UNSET;
    search->best = add_trial(search, first);
    if (run(search, search->best) < 0)
        return -1;
    for (int knob = 0; knob < GANG_KNOBS; knob++)
        if (!search->is_fixed[knob] && turn(search, (enum gang_knob)knob) < 0)
            return -1;
    return 0;
}
