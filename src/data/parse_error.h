/* Saying what is wrong with a file's contents. locate.h adds where. */
#pragma once

#include "data/dataset.h"

/* Each fails a parse at an offset, and returns -1. */
int gang_parse_fail(struct gang_parse *parse, size_t offset, const char *format, ...)
    GANG_PRINTF(3, 4);
int gang_parse_fail_too_long(struct gang_parse *parse, size_t offset);
int gang_parse_fail_encoding(struct gang_parse *parse, size_t offset, char byte);

/* How to give an option, for a message: as name="value", or as a flag of the command. `value` is
 * True, False, None, a number, or a text. */
struct gang_label gang_advise(const struct gang_dataset *dataset, const char *name,
                              const char *value);

/* Some of a value, fit to show in a message. */
struct gang_label gang_excerpt(struct gang_slice text);
