/* What the Python package sends to, and takes from, the run. These are exported for it alone, and
 * may change. They share one channel, apart from the collectives', and take turns on it. */
#pragma once

#include <gangline/error.h>

#include <stddef.h>

/* `values` is a JSON object. */
GANG_API int gang_task_log(const char *values, struct gang_error *error);

/* The same, for how a trial came out; see coordinator/core/trials.c. */
GANG_API int gang_task_conclude(const char *values, struct gang_error *error);

/* The same, for the fields of a "standing" message. */
GANG_API int gang_task_stand(const char *fields, struct gang_error *error);

/* Writes a stretch of the run's payload to `fd`. */
GANG_API int gang_task_fetch(int fd, size_t offset, size_t size, struct gang_error *error);

/* Appends to the task's result. */
GANG_API int gang_task_return(const void *bytes, size_t size, struct gang_error *error);

/* Closes the channel, which the next call opens again. */
GANG_API void gang_task_hang_up(void);

/* For a warm parent: forks a process that becomes the agent's child. Returns 0 in that, and here
 * its pid, or an errno below zero. */
GANG_API int gang_task_fork(void);
