/* Keeping a run on a mounted object store: a store with no append and no locks, where a file is
 * safe only once it is closed.
 *
 * The run is written as ever, but to its *origin*, a temporary folder on this machine. A mirror
 * copies it to the object store as it goes, in whole files:
 *
 *     parts/OFFSET   the journal from that byte on, written after the files that it speaks of
 *     alive          the origin's path, and the time
 *
 * At the end the whole journal takes their place, so the folder is then like any other run's. */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <sys/types.h>

#define GANG_OBJECT_STORE_PARTS "parts"
#define GANG_OBJECT_STORE_ALIVE "alive"

enum {
    GANG_OBJECT_STORE_BEAT_SECONDS = 30
};

/* Whether a run's new folder is on such a store. */
bool gang_object_store_holds(const char *folder);

/* Writes the file `to` whole, from `size` bytes at `offset` of `from`. */
int gang_object_store_put(const char *to, int from, off_t offset, off_t size,
                          struct gang_error *error);

/* Removes a file, or a folder with all in it. It serves for any home. */
int gang_object_store_remove(const char *path, struct gang_error *error);

/* Says that the run is alive, and where. */
int gang_object_store_beat(const char *folder, const char *origin, struct gang_error *error);
bool gang_object_store_is_silent(const char *folder);

/* The run's origin, which the caller frees; or NULL if it has none on this machine. The mirror does
 * not remove it while the descriptor in *hold is open. */
char *gang_object_store_find_origin(const char *folder, int *hold);

/* The part of the journal that starts at `offset`, or -1. */
int gang_object_store_open_part(const char *folder, off_t offset);
