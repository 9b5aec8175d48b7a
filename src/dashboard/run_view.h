/* A run as the dashboard's page takes it. The JSON is between this and web/, and may change. */
#pragma once

#include "dashboard/history.h"
#include "doctor/run_stats.h"

struct gang_run_view {
    struct gang_run *run;
    struct gang_run_stats *stats;
    struct gang_history history;
};

/* Takes over a run that is newly opened, and reads it as far as it goes. */
struct gang_run_view *gang_run_view_create(struct gang_run *run);
void gang_run_view_catch_up(struct gang_run_view *view);
void gang_run_view_destroy(struct gang_run_view *view);

/* Each is a new object: its row in the list of runs; its page; and the curves of the tasks and
 * roles that `owners` names, with commas between. */
json_t *gang_run_view_summarize(const struct gang_run_view *view);
json_t *gang_run_view_describe(const struct gang_run_view *view);
json_t *gang_run_view_curves(const struct gang_run_view *view, const char *owners);

/* All that a page needs where there is no server: with up to 1,000 tasks' curves, and their logs'
 * ends. */
json_t *gang_run_view_snapshot(const struct gang_run_view *view);
