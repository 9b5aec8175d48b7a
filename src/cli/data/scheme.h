/* To Hadoop's shell a path with no scheme is on HDFS, and to the rest of Gangline it is local.
 * Where `gangline fs` could take one for the other, it asks for the scheme. */
#pragma once

#include "base/error.h"

/* For paths that are to be written or removed. */
int gang_scheme_require(char *const *paths, int count, struct gang_error *error);

/* For paths that are only read. They need no scheme unless Hadoop's site files name a cluster. */
int gang_scheme_require_on_hadoop(char *const *paths, int count, struct gang_error *error);
