/* The agent's side of task/gauges.h. There is one for all of a slot's tasks, since a warm parent
 * hands its own down to each trial. Where it cannot be made, the gauges read as zero. */
#pragma once

#include "task/gauges.h"

#include <jansson.h>
#include <stdbool.h>

/* Zeroes the gauges, for a new task. */
void gang_gauges_reset(void);

/* Where the task finds them: a new string, or null. */
json_t *gang_gauges_path(void);

/* A round that is still being waited for counts as far as it has gone. */
void gang_gauges_read(struct gang_gauges *gauges);

/* The main thread's stack in each of the task's Pythons, for the caller to free; but of one that is
 * running only `at_any_cost`. It blocks for a moment. */
char *gang_gauges_take_stacks(bool at_any_cost);
