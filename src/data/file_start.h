/* Reading the start of one file. */
#pragma once

#include "data/source.h"

enum {
    GANG_LEARNING_PREFIX = 1 << 20 /* how much of a file a format is first given to learn from */
};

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

/* Reads as much again, and at least `least` bytes. It fails past the longest record allowed. */
int gang_prefix_reader_extend(struct gang_prefix_reader *prefix_reader, size_t least,
                              struct gang_error *error);

void gang_prefix_reader_free(struct gang_prefix_reader *prefix_reader);

#define GANG_AUTO_PREFIX_READER __attribute__((cleanup(gang_prefix_reader_free)))

/* What has to be read from a file's start before any of its records. */
struct gang_head {
    bool is_stream; /* compressed or re-encoded, so it can be read only from its start */
    uint64_t start; /* of the first record, in the decoded bytes */
};

/* A file's head is read when it is first asked for. */
int gang_dataset_head(const struct gang_dataset *dataset, size_t file, struct gang_head *head,
                      struct gang_error *error);
