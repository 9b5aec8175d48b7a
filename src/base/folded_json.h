/* A long array of JSON objects takes a tenth of the memory if each element is kept as its text,
 * and is parsed only while it is used. Such an element is "folded": it is a JSON string. */
#pragma once

#include "base/buffer.h"

#include <jansson.h>

/* Takes over `object`. */
json_t *gang_json_fold(json_t *object);

/* A new reference to the array's element as an object, or NULL if it has none there. */
json_t *gang_json_unfold(const json_t *array, size_t index);

/* Parses an object, and folds the elements of the array at a path of keys such as "job.trials", if
 * it has one there. Returns NULL for anything but an object. */
json_t *gang_json_load_folded(const char *text, size_t size, const char *path);

/* As gang_json_append, with the elements of the array at `path` written as objects. */
void gang_json_append_unfolded(struct gang_buffer *out, const json_t *object, const char *path);
