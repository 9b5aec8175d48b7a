/* Writing a finding: its message, its evidence, its fix, and the tasks that it names. */
#pragma once

#include "base/text.h"
#include "base/units.h"
#include "doctor/run_stats.h"

/* Returns the finding, which `findings` owns. */
json_t *gang_finding_add(json_t *findings, const char *code, bool is_serious, const char *format,
                         ...) GANG_PRINTF(4, 5);
void gang_finding_cite(json_t *finding, const char *format, ...) GANG_PRINTF(2, 3);
void gang_finding_fix(json_t *finding, const char *format, ...) GANG_PRINTF(2, 3);
bool gang_findings_have(const json_t *findings, const char *code);

/* The task with the highest score, or NULL if none has one above 0. All that do go into `names`. */
const struct gang_vitals *gang_find_worst(const struct gang_run_stats *stats,
                                          double (*score)(const struct gang_vitals *),
                                          struct gang_list *names);

/* "worker:1 on node3", and "1m30s". */
struct gang_place {
    char text[400];
};

struct gang_place gang_vitals_place(const struct gang_vitals *vitals);
struct gang_label gang_seconds_label(double seconds);
