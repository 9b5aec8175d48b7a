/* Unpacking a .tar or .tar.gz as it arrives, on a machine that may have no tar. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

/* Lends the next bytes until its next call, and returns their number: 0 at the end, or -1. */
typedef ssize_t gang_unpack_source(void *owner, const void **bytes, struct gang_error *error);

int gang_unpack(gang_unpack_source *source, void *owner, const char *folder,
                struct gang_error *error);
