/* A sweep's trials as a table. */
#pragma once

#include "journal/replay.h"

/* A new array of them, as `results --json` prints it. */
json_t *gang_results_list(const struct gang_run *run);

/* Puts the best first, and those with no number in that column last. */
int gang_results_sort(json_t *trials, const char *column, bool maximize, struct gang_error *error);

void gang_results_print_table(const json_t *trials);
void gang_results_print_csv(const json_t *trials);

/* One element of gang_results_list. For the Python package, it has also what the trial has of
 * "group_key", "choice" and "rungs". */
json_t *gang_results_entry(const struct gang_run *run, const json_t *task, bool is_for_caller);
