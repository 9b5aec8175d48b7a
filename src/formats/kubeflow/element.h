/* Walking a Kubernetes object. Most of its keys are passed on unread, so it cannot be read with a
 * table of fields as Gangline's own file is. */
#pragma once

#include "spec/field.h"

#define GANG_WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* A node of the file, together with its place for messages. */
struct gang_element {
    struct gang_cursor cursor;
    const struct gang_node *node; /* NULL for a key that the file lacks */
    json_t *pod_only; /* the whole file's list of the places that mean something only in a pod */
};

struct gang_element gang_element_get(const struct gang_element *map, const char *key);
struct gang_element gang_element_item(const struct gang_element *list, size_t index);

/* The number of a list's items, or of a map's keys. */
size_t gang_element_count(const struct gang_element *element);

const char *gang_element_key(const struct gang_element *map, size_t index);
const char *gang_element_text(const struct gang_element *element);
const char *gang_element_place(const struct gang_element *element);

/* Makes this element the place of the job's `key`, or of the role's; see gang_job_place. */
void gang_element_stand_for(const struct gang_element *element, const struct gang_role *role,
                            const char *key);

int gang_element_fail(const struct gang_element *element, const char *format, ...)
    GANG_PRINTF(2, 3);

/* All that follow do nothing for a key that the file lacks. */

void gang_element_warn(const struct gang_element *element, const char *format, ...)
    GANG_PRINTF(2, 3);

int gang_element_read(const struct gang_element *element, struct gang_field field, void *target);
int gang_element_read_choice(const struct gang_element *element, const char *const *choices,
                             int *choice);
int gang_element_read_integer(const struct gang_element *element, int least, int most, int *number);
int gang_element_read_pairs(const struct gang_element *element, json_t **pairs);
int gang_element_expect(const struct gang_element *element, enum gang_node_kind kind);
int gang_element_check_keys(const struct gang_element *map, const char *const *known);

/* Fails if the element, or anything within it, has a placeholder that Helm should have replaced. In
 * a name, such as an image's, those of a shell or of envsubst count too. */
int gang_element_check_filled(const struct gang_element *element, bool is_name);

/* Adds the element to `pod_only`; or each key of a map, except for those that are `used`. */
void gang_element_mark_pod_only(const struct gang_element *element);
void gang_element_mark_rest_pod_only(const struct gang_element *map, const char *const *used);
