/* An engine's section of a job file. The engine lists its keys in a table of struct gang_field,
 * with the readers below. Each is checked as it is read, and is kept in job->sections as typed
 * JSON, so an engine in any language takes the values as they are. */
#pragma once

#include "spec/field.h"

gang_field_reader gang_setting_text;
gang_field_reader gang_setting_text_or_empty;
gang_field_reader gang_setting_flag;
gang_field_reader gang_setting_integer; /* from field->least to field->most */
gang_field_reader gang_setting_size;    /* in bytes */
gang_field_reader gang_setting_list;    /* of texts; one text is split at its commas */
gang_field_reader gang_setting_pairs;   /* a mapping of texts */
gang_field_reader gang_setting_mapping; /* of any depth, with every scalar as text */

/* For an engine's own readers. It takes over `value`, and returns 0. */
int gang_setting_store(const struct gang_field *field, void *target, json_t *value);

/* Reads the section of the engine that field->key names. */
gang_field_reader gang_read_section;

/* Sets one key of an engine's section from text that was given at `place`. */
int gang_job_set_in_section(struct gang_job *job, const char *place, const char *engine,
                            const char *key, const char *value, struct gang_error *error);

/* The section of the job's own engine. NULL, which reads as empty, if it has none. */
json_t *gang_job_settings(const struct gang_job *job);
