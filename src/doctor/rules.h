/* The doctor's rules, and what they share. Each adds at most a finding or two to `findings`, in
 * which it can see what the rules before it have found. */
#pragma once

#include "base/text.h"
#include "base/units.h"
#include "doctor/run_stats.h"

static const double gang_telling_seconds = 3; /* less than this is never evidence */
static const double gang_costly_seconds =
    30; /* a waste that has lasted this long is said unasked */

typedef void gang_rule(const struct gang_run_stats *stats, json_t *findings);

gang_rule gang_rule_nested_launcher, gang_rule_one_host, gang_rule_not_distributed; /* placing.c */
gang_rule gang_rule_memory, gang_rule_stall;                                        /* health.c */
gang_rule gang_rule_straggler, gang_rule_input_bound, gang_rule_network_bound;      /* steps.c */
gang_rule gang_rule_oversubscribed, gang_rule_serial_input, gang_rule_many_threads,
    gang_rule_idle; /* usage.c */

/* Returns the finding, which `findings` owns. */
json_t *gang_finding_add(json_t *findings, const char *code, bool is_serious, const char *format,
                         ...) GANG_PRINTF(4, 5);
void gang_finding_cite(json_t *finding, const char *format, ...) GANG_PRINTF(2, 3);
void gang_finding_fix(json_t *finding, const char *format, ...) GANG_PRINTF(2, 3);
bool gang_findings_have(const json_t *findings, const char *code);

/* In its latest attempt, which then explains much else. */
bool gang_is_stalled(const struct gang_run_stats *stats, const json_t *findings);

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
