/* Hadoop's XML for settings, with its XIncludes and ${variables}. TonY's job files are such too. */
#pragma once

#include "base/error.h"

#include <jansson.h>

/* The objects are the caller's, and each is by key. */
struct gang_hadoop_xml {
    json_t *values;
    json_t *finals; /* those that a later property may not change */
    json_t *places; /* an array of "file:line" for each, one for every time it is set; or NULL */
    int includes;
};

/* Adds a file's properties, and returns whether the file is there. */
int gang_hadoop_xml_read(struct gang_hadoop_xml *settings, const char *path,
                         struct gang_error *error);

/* A new object with the variables filled in. One that nothing sets stays as it is written, as it
 * does in Hadoop. `user` is for ${user.name}, and may be NULL. */
json_t *gang_hadoop_xml_expand(json_t *values, const char *user, struct gang_error *error);
