/* Object stores and tables such as Parquet need Python. A command that meets one replaces itself
 * with python/gangline/_client/data_tool.py. For a URL, that runs the same command again, from a
 * library of these sources to which it has attached fsspec. */
#pragma once

#include "base/error.h"

#include <stdbool.h>

/* The library's entry, and all of `main`. `program` is the path of gangline-data. */
GANG_API int gang_data_tool_run(const char *program, int argc, char **argv);

/* Call it before anything else here. It borrows the arguments. */
void gang_python_host_init(const char *program, int argc, char **argv);
const char *gang_data_tool_program(void);

/* If a path needs fsspec, this starts the command again under Python. */
int gang_python_host_serve(const char *path, struct gang_error *error);

/* Has Python count the table of a reader spec, and print that. It returns only if it fails. */
int gang_python_host_count(const char *spec, const char *format, bool as_json,
                           struct gang_error *error);
