/* The conversation with a program whose sweep `asks`; see coordinator/core/asking.h.
 *
 * The program gets a line of JSON for each "ask", for each trial's "metrics", and for each
 * "result", which is as gang_results_entry gives it. What it writes back goes to the coordinator.
 */
#pragma once

#include "journal/replay.h"

/* The run has applied the event. While this waits for the program to read, it passes on answers. */
void gang_caller_tell(int *caller, int coordinator, const struct gang_run *run,
                      const json_t *event);

/* It does not wait. If the program has gone, *caller becomes -1. */
void gang_caller_pass_on_answers(int *caller, int coordinator);
