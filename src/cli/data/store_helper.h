/* The helper for a store that is a path, or on HDFS; see store/helper.h. */
#pragma once

#include "base/error.h"

/* Serves the socket on descriptor 3 until it closes. */
int gang_store_helper_serve(struct gang_error *error);
