/* What processes are doing, beyond the CPU time and memory of host/process_tree.h. */
#pragma once

#include "host/process_tree.h"

struct gang_activity {
    double queued_seconds; /* for which threads that are still alive were ready, and had no CPU */
    int64_t reads, read_bytes;
};

struct gang_activity gang_activity_measure(const struct gang_pids *pids);

/* Their memory, but for what the kernel can take back: mapped files, and pages that they have
 * freed. A shared page counts once. */
int64_t gang_activity_measure_held(const struct gang_pids *pids);

/* No less than that, and far quicker to find. */
int64_t gang_activity_bound_held(const struct gang_pids *pids);

/* Calls `visit` with what each of a process's descriptors refers to, as /proc names it. */
void gang_activity_list_files(pid_t pid, void (*visit)(const char *target, void *context),
                              void *context);

/* Whether a TCP port that one of them listens on has a caller, or lately had one. */
bool gang_activity_has_caller(const struct gang_pids *pids);
