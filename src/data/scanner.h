/* Going through a stretch in order. What is left of a record is carried into the next bytes. */
#pragma once

#include "data/boundary.h"

/* Start with {dataset}. */
struct gang_scanner {
    const struct gang_dataset *dataset;
    struct gang_stretch stretch;
    struct gang_window window;
    uint64_t offset; /* of the window's start, which is that of a record */
    size_t wanted;   /* a long record is not parsed again until the window has this size */
    struct gang_tally tally;
    void *stats; /* as struct gang_parse has them */
    struct gang_buffer scratch[GANG_SCRATCHES];
};

void gang_scanner_begin(struct gang_scanner *scanner, struct gang_stretch stretch);

/* The offset after the window. */
uint64_t gang_scanner_position(const struct gang_scanner *scanner);

/* Adds a buffer's worth to the window, but nothing past `end`. Returns whether there is more. */
int gang_scanner_read(struct gang_scanner *scanner, struct gang_source *source, uint64_t end,
                      struct gang_error *error);

int gang_scanner_add(struct gang_scanner *scanner, struct gang_slice bytes,
                     struct gang_error *error);

/* Takes the whole records out of the window, into `rows` unless that is NULL. */
int gang_scanner_parse(struct gang_scanner *scanner, enum gang_ending ending,
                       struct gang_rows *rows, struct gang_error *error);

/* Takes the outcome of a parse of the bytes at scanner->offset, wherever they are. */
int gang_scanner_accept(struct gang_scanner *scanner, const struct gang_parse *parse, int result,
                        struct gang_error *error);

/* Parses what is left, which must be whole records. */
int gang_scanner_finish(struct gang_scanner *scanner, struct gang_rows *rows,
                        struct gang_error *error);

void gang_scanner_free(struct gang_scanner *scanner);

#define GANG_AUTO_SCANNER __attribute__((cleanup(gang_scanner_free)))

static inline void gang_tally_add(struct gang_tally *sum, const struct gang_tally *more)
{
    sum->records += more->records;
    sum->bad_rows += more->bad_rows;
    sum->hollow_rows += more->hollow_rows;
    sum->bytes += more->bytes;
}
