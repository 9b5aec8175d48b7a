/* Reading the start of one file. */
#pragma once

#include "data/source.h"

/* Start with {{dataset}}. */
struct gang_prefix_reader {
    struct gang_source source;
    struct gang_window window;
    struct gang_prefix prefix; /* in the window */
    size_t skipped;            /* its byte-order mark */
};

/* Reads up to `size` bytes of a file, decoded. */
int gang_prefix_reader_read(struct gang_prefix_reader *prefix_reader, size_t file, size_t size,
                            struct gang_error *error);

void gang_prefix_reader_free(struct gang_prefix_reader *prefix_reader);

#define GANG_AUTO_PREFIX_READER __attribute__((cleanup(gang_prefix_reader_free)))
