/* A run's folder as one stream of bytes that only grows, for a store or a pipe that has no more to
 * offer. It may be in several parts, one for each writer. A part is
 *
 *     gangline tape 1
 *     @NAME OFFSET SIZE      and then SIZE bytes, which belong at OFFSET of the folder's file NAME
 *     ...
 *
 * No event comes before the output that it speaks of. Playing a record twice does no harm, and one
 * that its writer did not finish is left out. */
#pragma once

#include "base/buffer.h"

#include <sys/types.h>

enum {
    GANG_REPLICATION_LOG_LONGEST_HEAD = 200,
    GANG_REPLICATION_LOG_LARGEST_RECORD = 1 << 20,
};

/* Writes a part with all that is in the folder of a run that has not begun. */
int gang_replication_log_write_start(int replication_log, const char *folder,
                                     struct gang_error *error);

/* Writes a part with all that is added to a run, from `offset` of its journal, until it is over. It
 * looks ten times a second, and whenever the socket `bell` turns readable, unless that is -1. */
int gang_replication_log_record(int replication_log, const char *folder, off_t offset, int bell,
                                struct gang_error *error);

struct gang_replication_log_piece {
    char name[GANG_REPLICATION_LOG_LONGEST_HEAD];
    off_t offset;
    const char *bytes; /* borrowed until the buffer next grows */
    size_t size;
};

/* Consumes the next whole record and returns 1, or returns 0 if there is none. */
int gang_replication_log_take(struct gang_buffer *unplayed,
                              struct gang_replication_log_piece *piece, struct gang_error *error);

/* Writes a record into the folder. */
int gang_replication_log_put(const struct gang_replication_log_piece *piece, const char *folder,
                             struct gang_error *error);

/* Both, for all the whole records in `unplayed`. */
int gang_replication_log_play(struct gang_buffer *unplayed, const char *folder,
                              struct gang_error *error);
int gang_replication_log_play_file(const char *path, const char *folder, struct gang_error *error);

/* Plays the file, and cuts off a record that its writer did not finish, so that another writer can
 * append a part to the same file. */
int gang_replication_log_recover(const char *path, const char *folder, struct gang_error *error);
