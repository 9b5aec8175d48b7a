/* Reading a log of any size from its end backwards, a bounded stretch at a time. */
#pragma once

#include <jansson.h>
#include <sys/types.h>

struct gang_log_tail {
    const char *search; /* what a line must hold, in either case of ASCII; may be "" */
    off_t before;       /* the `from` of the last excerpt, or -1 for the log's end */
    off_t most_bytes;   /* to look through */
    size_t most_lines;
};

/* A new {lines, from, size}. The lines are in the log's order each behind its stream's letter. A
 * log that is not there is empty. */
json_t *gang_log_tail_read(const char *path, const struct gang_log_tail *wanted);
