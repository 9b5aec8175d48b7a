/* What all text formats share. A line ends with LF, CRLF or CR, as it does for Hadoop and Python.
 */
#pragma once

#include "base/bytes.h"

#include <stdbool.h>

/* Just after the first line break, or SIZE_MAX if these bytes do not show one whole. */
size_t gang_lines_next(struct gang_slice bytes, bool ends_file);

/* The text less UTF-8's byte-order mark, if it starts with one. */
struct gang_slice gang_skip_byte_order_mark(struct gang_slice text);

/* Whether a line has nothing but separators and white space. */
bool gang_line_is_hollow(struct gang_slice line, const char *separator);
