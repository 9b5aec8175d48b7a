/* Which modules a Python file imports, and which of a package's files travel with it. The
 * executable uses this for a command's scripts, and the Python package for a function's modules.
 * Nothing here allocates, since it also runs in the user's process. */
#pragma once

#include <gangline/error.h>

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Writes into `names` the top-level name of each module that `source` imports, with a space after
 * each and a NUL at the end. `names` must have room for size + 1 bytes.
 *
 * The source is scanned and not parsed, so any version of Python will do. A line of a docstring
 * that looks like an import counts as one. Relative imports are left out. */
GANG_API void gang_imports_scan(const char *source, size_t size, char *names);

enum gang_package_file {
    GANG_PACKAGE_FILE_STAYS,
    GANG_PACKAGE_FILE_TRAVELS,
    GANG_PACKAGE_FILE_COMPILED, /* it was built for this machine, so the whole package stays */
};

/* What becomes of a file in one of the user's packages. `name` is its path from the package's
 * parent. Without an __init__.py a folder may be mostly data, so only its sources travel. */
GANG_API enum gang_package_file gang_imports_classify(const char *name, int64_t size,
                                                      bool has_init);
