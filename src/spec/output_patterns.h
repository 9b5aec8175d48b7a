/* The job's `outputs`: patterns for the files that are to be kept, such as "ckpt/" or "*.keras". */
#pragma once

#include "spec/field.h"

/* Reads the key into a json_t *, which is NULL until then. */
gang_field_reader gang_read_output_patterns;

/* Whether the file at `path`, or a folder above it, matches. */
bool gang_output_pattern_matches(const char *pattern, const char *path);

/* Whether anything in the folder at `path` could match. */
bool gang_output_pattern_enters(const char *pattern, const char *path);
