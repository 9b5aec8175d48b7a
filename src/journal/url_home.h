/* Keeping runs at a URL, such as s3://bucket/gangline.
 *
 * Such a home has a *local copy*, and all the rest of Gangline takes that for a mounted object
 * store; see journal/object_store.h. A file is uploaded before it shows in the copy, and a run's
 * files are downloaded when they are looked for. With any other home, all of this does nothing. */
#pragma once

#include "base/error.h"

#include <stdbool.h>

enum gang_home_fetch {
    GANG_FETCH_NAMES,  /* make a folder for each run, and remove those of runs that have gone */
    GANG_FETCH_RECORD, /* of one run: its journal and logs */
    GANG_FETCH_ALL,
};

/* What reaches the URL; store/home_client.h has one. A name is a path from the home. */
struct gang_home_client {
    int (*put)(const char *url, const char *file, const char *name, struct gang_error *error);
    int (*remove)(const char *url, const char *name, struct gang_error *error);
    int (*fetch)(const char *url, const char *name, const char *folder, enum gang_home_fetch what,
                 struct gang_error *error);
};

/* Takes over `local_copy`, the path of that folder with a slash at its end. */
void gang_url_home_attach(const struct gang_home_client *client, char *local_copy);

/* $GANGLINE_HOME if it is a URL, and else NULL. */
const char *gang_url_home(void);

/* Each `path` is in the local copy. `put` uploads `file` as that path. */
int gang_url_home_put(const char *file, const char *path, struct gang_error *error);
int gang_url_home_remove(const char *path, struct gang_error *error);
int gang_url_home_fetch(const char *path, enum gang_home_fetch what, struct gang_error *error);
