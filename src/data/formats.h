/* The list of file formats. Each is a struct gang_format, defined in its own file or folder. */
#pragma once

#include "data/format.h"

extern const struct gang_format gang_lines_format, gang_csv_format, gang_tfrecord_format;

/* The format that an option names, or NULL if the option leaves it to be detected. */
const struct gang_format *gang_format_named(enum gang_data_format name);

/* The format of a file that starts with these bytes. It is one that has no `open`. */
const struct gang_format *gang_format_detect(struct gang_slice start);

/* Enough for the state of any format. */
size_t gang_formats_state_size(void);
