#include "coordinator/core/halving.h"

#include "base/folded_json.h"
#include "base/json.h"
#include "base/memory.h"

#include <string.h>

enum {
    MOST_RUNGS = 32 /* each is at least twice as far as the last */
};

void gang_halving_create_groups(struct gang_queue *queue, const struct gang_sweep *sweep)
{
    queue->group_count = 1;
    for (int i = 0; sweep->halving.metric && i < queue->count; i++) {
        json_auto_t *trial = gang_json_unfold(sweep->trials, (size_t)i);
        queue->trials[i].group = gang_json_int_or(trial, "group", 0);
        queue->group_count = GANG_MAX(queue->group_count, queue->trials[i].group + 1);
    }
    queue->groups = gang_allocate((size_t)queue->group_count, sizeof *queue->groups);
    for (int i = 0; i < queue->count; i++)
        queue->groups[queue->trials[i].group].size++;
}

void gang_halving_destroy_groups(struct gang_queue *queue)
{
    for (int i = 0; i < queue->group_count; i++) {
        for (size_t rung = 0; rung < queue->groups[i].rung_count; rung++)
            free(queue->groups[i].rungs[rung].values);
        free(queue->groups[i].rungs);
    }
    free(queue->groups);
}

static struct gang_trial_group *group_of(const struct gang_queue *queue, int trial)
{
    return &queue->groups[queue->trials[trial].group];
}

void gang_halving_note_success(struct gang_queue *queue, int trial, int count)
{
    struct gang_trial_group *group = group_of(queue, trial);
    group->full_length = GANG_MAX(group->full_length, count);
}

static bool is_rung(const struct gang_halving *rule, int count)
{
    int64_t rung = rule->after;
    while (rung < count)
        rung *= rule->factor;
    return rung == count;
}

/* How many of the rung's values are below this one, or else no greater. */
static size_t count_below(const struct gang_rung *rung, double value, bool or_equal)
{
    size_t low = 0;
    for (size_t high = rung->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (rung->values[middle] < value || (or_equal && rung->values[middle] == value))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Brings a trial to its next rung, and returns that. */
static const struct gang_rung *climb(struct gang_queue *queue, int trial, json_t *value)
{
    json_t **own = &queue->trials[trial].rungs;
    *own = *own ? *own : json_array();
    struct gang_trial_group *group = group_of(queue, trial);
    if (json_array_size(*own) == group->rung_count) {
        group->rungs = gang_grow(group->rungs, group->rung_count, sizeof *group->rungs);
        group->rungs[group->rung_count++] = (struct gang_rung){
            .values = gang_allocate((size_t)group->size, sizeof *group->rungs->values)};
    }
    struct gang_rung *rung = &group->rungs[json_array_size(*own)];
    json_array_append(*own, json_is_number(value) ? value : json_null());
    rung->rivals++;
    if (json_is_number(value)) {
        size_t place = count_below(rung, json_number_value(value), true);
        memmove(rung->values + place + 1, rung->values + place,
                (rung->count++ - place) * sizeof *rung->values);
        rung->values[place] = json_number_value(value);
    }
    return rung;
}

void gang_halving_restore(struct gang_queue *queue, int trial, const json_t *rungs)
{
    for (size_t i = 0; i < GANG_MIN(json_array_size(rungs), (size_t)MOST_RUNGS); i++)
        climb(queue, trial, json_array_get(rungs, i));
}

void gang_halving_withdraw(struct gang_queue *queue, int trial)
{
    json_t *own = queue->trials[trial].rungs;
    for (size_t i = 0; i < json_array_size(own); i++) {
        struct gang_rung *rung = &group_of(queue, trial)->rungs[i];
        rung->rivals--;
        if (!json_is_number(json_array_get(own, i)))
            continue;
        size_t place = count_below(rung, json_number_value(json_array_get(own, i)), false);
        memmove(rung->values + place, rung->values + place + 1,
                (--rung->count - place) * sizeof *rung->values);
    }
    json_array_clear(own);
}

bool gang_halving_prunes(struct gang_queue *queue, const struct gang_halving *rule, int trial,
                         int count, json_t *value)
{
    /* One that has come as far as any does has no more time to save, and a value to lose. */
    if (!is_rung(rule, count) || count == group_of(queue, trial)->full_length)
        return false;
    const struct gang_rung *rung = climb(queue, trial, value);
    if (!json_is_number(value))
        return true;
    size_t below = count_below(rung, json_number_value(value), rule->maximize);
    size_t better = rule->maximize ? rung->count - below : below;
    return rung->rivals >= rule->factor && (int64_t)better * rule->factor >= rung->rivals;
}
