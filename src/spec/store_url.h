/* The job's `store`: reading it, telling its kind, and showing it without its credentials. */
#pragma once

#include "spec/field.h"

#define GANG_CLAIM_PREFIX "pvc://"

enum gang_store_kind {
    GANG_STORE_DEFAULT, /* none was named, so the engine chooses */
    GANG_STORE_PATH,    /* an absolute one */
    GANG_STORE_HDFS,
    GANG_STORE_CLAIM, /* pvc://NAME, or pvc://NAME/FOLDER */
    GANG_STORE_URL,   /* of any other scheme */
};

/* Its target is a char *. A path, or a file:// URL, becomes an absolute path. */
gang_field_reader gang_read_store;

/* It takes NULL too. */
enum gang_store_kind gang_store_kind_of(const char *store);

/* A new string, without the parts of a URL that may hold credentials: its user, its password and
 * its query. Only this form may go into a journal or a message. */
char *gang_store_redact(const char *store);

/* Fails for an engine that cannot serve the job's store. `fix` says what to write instead. */
int gang_store_refuse(const struct gang_job *job, const char *fix, struct gang_error *error);

/* Refuses a claim where there are no pods. An engine's `fit` refuses what else it cannot serve. */
int gang_store_check(const struct gang_job *job, struct gang_error *error);
