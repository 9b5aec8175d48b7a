/* An ended run in a bounded amount of text, for a store that holds no more, such as a pod's log.
 *
 *     gangline summary 1
 *     =BASE64            a replication log's records, compressed with zlib
 *     ...
 *     gangline summary ends
 *
 * Other lines may come between. A run that does not fit is thinned: logs lose their beginnings,
 * large values go, and then samples and metrics. The records keep their offsets, so a replica takes
 * only what it lacks, and keeps whatever it had already got in full. */
#pragma once

#include "base/buffer.h"

enum {
    GANG_SUMMARY_MOST_BYTES = 6 << 20 /* before base64; a kubelet keeps 10 MiB of a log */
};

/* Returns 1 if it had to thin the run. */
int gang_summary_write(int fd, const char *folder, size_t most_bytes, struct gang_error *error);

/* Adds to the folder. Text that holds no whole summary changes nothing. */
int gang_summary_play(const char *text, size_t size, const char *folder, struct gang_error *error);
