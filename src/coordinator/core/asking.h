/* In a sweep that `asks`, the program that started it has a say in each trial, at the moment when a
 * slot is free for that. This is how a search chooses parameters from the results so far.
 *
 * The question is an "ask" event in the journal. The answer is a line of JSON with the "trial", and
 * any of "params", "choice" (a text that the trial gets as GANGLINE_CHOICE) and "env". Either may
 * be lost on the way, or with a coordinator, so a question is repeated until it has an answer. */
#pragma once

#include "coordinator/core/state.h"

/* Whether the trial can start in this seat, which is idle. If not, the seat waits for that. */
bool gang_asking_is_settled(struct gang_core *core, struct gang_seat *seat, int trial);

void gang_asking_take_answer(struct gang_core *core, const char *line);

/* Adds what the answer about the seat's trial gives to its environment. */
void gang_asking_set_env(const struct gang_core *core, const struct gang_seat *seat, json_t *env);
