/* What `gangline run` sends to its run's coordinator, or to the process that follows a remote one:
 * signals, each as one byte with its number, and the lines of coordinator/core/asking.h. A signal
 * may come within a line, since JSON has no such bytes. */
#pragma once

#include "base/buffer.h"

enum {
    GANG_CLIENT_SILENT = -1,
    GANG_CLIENT_GONE = -2,
};

/* Reads, without waiting, up to the next signal, and returns that or one of the above. The text
 * that came before it is added to `lines`. */
int gang_client_stream_read(int socket, struct gang_buffer *lines);
