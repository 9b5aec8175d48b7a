/* What Horovod's interface needs beyond gangline/collective.h. These are exported for our own
 * Python package and TensorFlow op, and may change. */
#pragma once

#include <gangline/collective.h>

/* Waits until all ranks have called it, and meanwhile adds zeroes to the others' all-reduces. Any
 * other operation fails. Returns the rank that came last. */
GANG_API int gang_join(struct gang_comm *comm, struct gang_error *error);

/* Whether gang_wait would return at once. From now on the request goes on in the background. */
GANG_API bool gang_poll(struct gang_request *request);

/* Lets the request go on in the background if it is large and crosses a network, which can work
 * while the CPU does. Within a host, a thread would only take the CPU from the caller. */
GANG_API void gang_hasten(struct gang_request *request);

/* Whether the request has outlived its communicator. gang_wait then frees it, and fails at once. */
GANG_API bool gang_is_orphan(const struct gang_request *request);

/* A process set is a communicator for some of the ranks, known by a number from 1 up. All ranks add
 * it together, with the same `ranks` in rising order. */
GANG_API int gang_set_add(int id, const int *ranks, int count, struct gang_error *error);
GANG_API void gang_set_remove(int id);

/* For 0 it is gang_init. It fails on a rank that is not in the set. */
GANG_API struct gang_comm *gang_set_find(int id, struct gang_error *error);

/* Whether a communicator has failed because a rank has gone. */
GANG_API bool gang_sets_have_lost_a_rank(void);

/* Each changes nothing if it is 0. It must not be called during a wait. */
GANG_API void gang_set_timeouts(struct gang_comm *comm, int warning_ms, int limit_ms);

/* A trace in Chrome's format, of the operations of every rank. All ranks start it, and only the
 * one that gives a `path` writes; the file is whole after each operation. */
GANG_API int gang_timeline_start(const char *path, bool marks_rounds, struct gang_error *error);
GANG_API void gang_timeline_stop(void);
