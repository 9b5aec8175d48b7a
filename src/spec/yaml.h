/* A YAML (or JSON) file as a tree of nodes that remember their lines.
 * Scalars stay text: only the key's reader knows whether "no" or "010" is meant as written. */
#pragma once

#include "base/error.h"

#include <jansson.h>
#include <stdbool.h>

/* Each also holds with every alias expanded. */
enum {
    GANG_YAML_MAX_BYTES = 1 << 20,
    GANG_YAML_MAX_DEPTH = 32,
    GANG_YAML_MAX_NODES = 100000,
};

#define GANG_NO_BREAK_SPACE "\xc2\xa0" /* which looks like a space, and to YAML is a letter */

enum gang_node_kind {
    GANG_NODE_NULL,
    GANG_NODE_TEXT,
    GANG_NODE_LIST,
    GANG_NODE_MAP
};

struct gang_node {
    enum gang_node_kind kind;
    int line;
    char *text;               /* as written, even for a null; "" for a list or a map */
    struct gang_node **items; /* a map's are key, value, key, value...; its keys are scalars */
    size_t count;
    bool is_plain; /* a scalar with no quotes and no tag */
};

/* The value of a map's key; or NULL, as for a null, or for a `map` that is none. */
const struct gang_node *gang_node_get(const struct gang_node *map, const char *key);

/* New JSON, in which all scalars are strings; or with `is_typed`, are what kubectl takes them for.
 */
json_t *gang_node_to_json(const struct gang_node *node, bool is_typed);

struct gang_yaml;

/* `source` starts each error message. Aliases and "<<" are resolved, and a key may not repeat.
 * The error has the code GANG_ERROR_DATA only for a key that is a list or a map, which is what YAML
 * makes of a template's {{ name }}. */
struct gang_yaml *gang_yaml_parse(const char *source, const char *bytes, size_t size,
                                  struct gang_error *error);

/* A list of the documents that are not empty, which lasts as long as `yaml`. */
const struct gang_node *gang_yaml_documents(const struct gang_yaml *yaml);

void gang_yaml_destroy(struct gang_yaml *yaml);
