/* The timeline of collective/horovod_api.h. Every notice says when each operation was submitted, so
 * one rank can draw them all with no traffic of its own. */
#pragma once

#include "collective/match.h"

/* Microseconds since 1970, or 0 while no timeline is kept. */
int64_t gang_timeline_now(void);

/* For an operation that was carried out from `began` until now. */
void gang_timeline_add(const struct gang_group *group, const struct gang_match *match,
                       int64_t began);
void gang_timeline_mark_round(const struct gang_group *group);
