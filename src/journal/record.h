/* Writing a run's folder. Only the coordinator does, and while it lives it holds a lock on the
 * journal: a journal with no end and no lock belongs to a run that was lost. */
#pragma once

#include "base/error.h"

#include <jansson.h>
#include <sys/types.h>

struct gang_record {
    char *id;
    char *folder;
    char *object_store; /* where the run is kept, if `folder` is only its origin; see
                           journal/object_store.h */
    int journal;
    off_t size;
};

/* Makes the folder, and writes the first event, which holds `job`, a job's description. */
struct gang_record *gang_record_create(const json_t *job, struct gang_error *error);

/* Goes on with a folder that has no writer. It leaves the id NULL. */
struct gang_record *gang_record_reopen(const char *folder, struct gang_error *error);
void gang_record_destroy(struct gang_record *record);

/* Removes the files of a run that never began. */
void gang_record_discard(const struct gang_record *record);

/* Appends an object that has an "event", and stamps it with the time. It is written whole or not
 * at all. */
int gang_record_event(struct gang_record *record, json_t *event, struct gang_error *error);

/* Appends to a file of the run, which is opened into *fd at first use. */
int gang_record_append(const char *path, int *fd, const void *bytes, size_t size,
                       struct gang_error *error);
