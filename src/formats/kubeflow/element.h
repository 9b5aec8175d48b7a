/* What the files of the Kubeflow reader share. */
#pragma once

#include "spec/field.h"

/* A node of the file and its place. With no node, it is a key that the file lacks. */
struct gang_element {
    struct gang_cursor cursor;
    const struct gang_node *node;
};

struct gang_element gang_element_get(const struct gang_element *map, const char *key);
struct gang_element gang_element_item(const struct gang_element *list, size_t index);
size_t
gang_element_count(const struct gang_element *element); /* of a list's items, or a map's keys */
const char *gang_element_key(const struct gang_element *map, size_t index);
const char *gang_element_text(const struct gang_element *element);
const char *gang_element_place(const struct gang_element *element);

/* Makes this the place of the job's `key`, or of the role's; see gang_job_place. */
void gang_element_stand_for(const struct gang_element *element, const struct gang_role *role,
                            const char *key);

int gang_element_fail(const struct gang_element *element, const char *format, ...)
    GANG_PRINTF(2, 3);
void gang_element_warn(const struct gang_element *element, const char *format, ...)
    GANG_PRINTF(2, 3);

/* These pass over a key that is absent. */
int gang_element_read(const struct gang_element *element, struct gang_field field, void *target);
int gang_element_expect(const struct gang_element *element, enum gang_node_kind kind);
int gang_element_check_keys(const struct gang_element *map, const char *const *known);

/* Notes that this key, or each of a map's but those `used`, has a meaning only on Kubernetes. */
void gang_element_is_pod_only(const struct gang_element *element);
void gang_element_rest_is_pod_only(const struct gang_element *map, const char *const *used);

#define GANG_WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Fails on text that a template's tool should have replaced. Only Helm's is certain in any text; a
 * `name`, as of an image, can hold none of a shell's either. */
int gang_element_check_filled(const struct gang_element *element, bool is_name);

/* kubeflow_template.c: the role's command, variables, resources and template. */
int gang_kubeflow_read_template(const struct gang_element *template, const char *container,
                                struct gang_role *role);
