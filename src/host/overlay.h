/* A private view of the machine's files, in which every write is thrown away. */
#pragma once

#include "base/error.h"

/* In a job's `env`, this has its tasks run in such a view. Gangline's HDFS client then refuses to
 * write, too. */
#define GANG_DISCARD_WRITES_VARIABLE "GANGLINE_DISCARD_WRITES"

/* Moves this process, which must have one thread, and so its later children, into the view. They
 * read all that they could before. What they write lies in memory, where only they see it, until
 * the last of them ends. A file that cannot be overlaid is read-only. The folder `kept`, which may
 * be NULL, stays real. A second call does nothing. */
int gang_overlay_enter(const char *kept, struct gang_error *error);
