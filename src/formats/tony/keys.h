/* The keys of a TonY job, each of which is either taken or reported. */
#pragma once

#include "base/arguments.h"
#include "spec/field.h"

struct gang_tony_keys {
    struct gang_job *job;
    json_t *values; /* those that are still to be taken, by their names without "tony." */
    json_t *places; /* such as "tony.xml:3: tony.worker.memory" */
    json_t *taken;
    struct gang_error *error;
};

/* Reads the file, if there is one, the site's, and each -conf. Free them even after a failure. */
int gang_tony_keys_read(struct gang_tony_keys *keys, const char *path,
                        const struct gang_arguments *arguments);
void gang_tony_keys_free(struct gang_tony_keys *keys);

/* A key's value and its place, both borrowed; the value is NULL if it is missing or empty. */
struct gang_tony_key {
    const char *value, *place;
};

struct gang_tony_key gang_tony_take(struct gang_tony_keys *keys, const char *format, ...)
    GANG_PRINTF(2, 3);

/* If the key has a value, reads it into the field of `object` that Gangline's own format calls
 * `path`. As in TonY, a bare size counts MiB, and a bare time milliseconds. */
int gang_tony_set(struct gang_tony_keys *keys, struct gang_tony_key key,
                  const struct gang_field *table, const char *path, void *object);

/* Warns of each key that was not taken. */
void gang_tony_report_rest(struct gang_tony_keys *keys);
