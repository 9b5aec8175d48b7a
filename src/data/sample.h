/* Reading the start of one file. */
#pragma once

#include "data/source.h"

/* Start with {{dataset}}. */
struct gang_sampling {
    struct gang_source source;
    struct gang_window window;
    struct gang_sample sample; /* in the window */
    size_t skipped;            /* its byte-order mark */
};

/* Reads up to `size` bytes of a file, decoded. */
int gang_sampling_read(struct gang_sampling *sampling, size_t file, size_t size,
                       struct gang_error *error);

void gang_sampling_free(struct gang_sampling *sampling);

#define GANG_AUTO_SAMPLING __attribute__((cleanup(gang_sampling_free)))
