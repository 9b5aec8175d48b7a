/* Going through a stretch in order. What is left of a record is carried into the next bytes. */
#pragma once

#include "data/boundary.h"

/* Start with {dataset}. */
struct gang_walk {
    const struct gang_dataset *dataset;
    struct gang_stretch stretch;
    struct gang_window window;
    uint64_t offset; /* of the window's start, which is that of a record */
    size_t wanted;   /* a long record is not parsed again until the window has this size */
    struct gang_tally tally;
    struct gang_census *censuses; /* as struct gang_parse has them */
    struct gang_buffer scratch[GANG_SCRATCHES];
};

void gang_walk_begin(struct gang_walk *walk, struct gang_stretch stretch);

/* The offset after the window. */
uint64_t gang_walk_position(const struct gang_walk *walk);

/* Adds a buffer's worth to the window, but nothing past `end`. Returns whether there is more. */
int gang_walk_read(struct gang_walk *walk, struct gang_source *source, uint64_t end,
                   struct gang_error *error);

int gang_walk_add(struct gang_walk *walk, struct gang_slice bytes, struct gang_error *error);

/* Takes the whole records out of the window, into `rows` unless that is NULL. */
int gang_walk_parse(struct gang_walk *walk, enum gang_ending ending, struct gang_rows *rows,
                    struct gang_error *error);

/* Takes the outcome of a parse of the bytes at walk->offset, wherever they are. */
int gang_walk_accept(struct gang_walk *walk, const struct gang_parse *parse, int result,
                     struct gang_error *error);

/* Parses what is left, which must be whole records. */
int gang_walk_finish(struct gang_walk *walk, struct gang_rows *rows, struct gang_error *error);

void gang_walk_free(struct gang_walk *walk);

#define GANG_AUTO_WALK __attribute__((cleanup(gang_walk_free)))

static inline void gang_tally_add(struct gang_tally *sum, const struct gang_tally *more)
{
    sum->records += more->records;
    sum->bad_rows += more->bad_rows;
    sum->hollow_rows += more->hollow_rows;
    sum->bytes += more->bytes;
}
