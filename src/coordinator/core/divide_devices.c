#include "coordinator/core/divide_devices.h"

#include "base/memory.h"

#include <math.h>

/* Who takes part when CPUs are dealt, from the most generous choice to the least. */
enum circle {
    ALL_BUT_OBSERVERS,
    RANKED_ONLY,
    CIRCLES
};

static bool takes_part(const struct gang_claim *claim, enum circle circle)
{
    return circle == RANKED_ONLY ? claim->ranked : !claim->observer || claim->cpus > 0;
}

/* What a task that asks for no number gets, or 0 if there are too few for the circle. */
static int even_share(const struct gang_claim *claims, int count, enum circle circle, int budget)
{
    int open = 0;
    for (int i = 0; i < count; i++) {
        if (takes_part(&claims[i], circle)) {
            budget -= (int)ceil(claims[i].cpus);
            open += claims[i].cpus == 0;
        }
    }
    if (budget < open)
        return 0;
    return open ? budget / open : 1;
}

/* Takes from the node with the most left. So tasks spread over the nodes' memory, and straddle two
 * only when no node can hold them. */
static json_t *take_cpus(const json_t *nodes, size_t *taken, int wanted)
{
    json_t *cpus = json_array();
    while ((int)json_array_size(cpus) < wanted) {
        size_t best = 0;
        size_t most = 0;
        for (size_t node = 0; node < json_array_size(nodes); node++) {
            size_t left = json_array_size(json_array_get(nodes, node)) - taken[node];
            if (left > most) {
                best = node;
                most = left;
            }
        }
        for (; most > 0 && (int)json_array_size(cpus) < wanted; most--)
            json_array_append(cpus, json_array_get(json_array_get(nodes, best), taken[best]++));
    }
    return cpus;
}

void gang_share_cpus(const json_t *nodes, double quota, struct gang_claim *claims, int count)
{
    int total = 0;
    for (size_t node = 0; node < json_array_size(nodes); node++)
        total += (int)json_array_size(json_array_get(nodes, node));
    int budget = quota > 0 && quota < total ? (int)ceil(quota) : total;

    enum circle circle = ALL_BUT_OBSERVERS;
    int share = 0;
    while (circle < CIRCLES && !(share = even_share(claims, count, circle, budget)))
        circle++;

    GANG_AUTO_FREE size_t *taken = gang_allocate(json_array_size(nodes), sizeof *taken);
    for (struct gang_claim *claim = claims; claim < claims + count; claim++) {
        int asked = (int)ceil(claim->cpus);
        if (!share || !takes_part(claim, circle)) {
            int fair = GANG_MAX(budget / count, 1);
            claim->threads = GANG_MIN(asked ? asked : 1, fair);
            continue;
        }
        claim->threads = asked ? asked : share;
        /* A task that is alone in its pool has nobody to be kept apart from. Pinning it would only
         * crowd it with the like tasks of other jobs. */
        if (count > 1)
            claim->own_cpus = take_cpus(nodes, taken, claim->threads);
    }
}

bool gang_share_gpus(const json_t *gpus, struct gang_claim *claims, int count)
{
    int total = (int)json_array_size(gpus);
    int asked = 0;
    int open = 0;
    for (int i = 0; i < count; i++) {
        asked += GANG_MAX(claims[i].gpus, 0);
        open += claims[i].gpus < 0 && claims[i].ranked;
    }
    if (asked > total)
        return false;

    /* When nobody asks, the ranks split what there is; or, if that is too few, share it. */
    int share = asked == 0 && open > 0 ? total / open : 0;
    size_t next = 0;
    for (struct gang_claim *claim = claims; claim < claims + count; claim++) {
        if (claim->gpus < 0 && (total == 0 || (claim->ranked && asked == 0 && share == 0)))
            continue;
        int own = claim->gpus < 0 && claim->ranked ? share : claim->gpus;
        claim->own_gpus = json_array();
        for (; own > 0; own--)
            json_array_append(claim->own_gpus, json_array_get(gpus, next++));
    }
    return true;
}
