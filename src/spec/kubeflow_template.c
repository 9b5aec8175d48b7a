/* A replica's pod template. It is kept whole for Kubernetes, and what every engine can honour is
 * read out of it. */
#include "spec/kubeflow.h"
#include "spec/kubeflow_parts.h"

#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "spec/pod.h"

#include <string.h>

#define PYTORCH_VARIABLES "MASTER_ADDR MASTER_PORT RANK WORLD_SIZE"

enum {
    MOST_EXPANDED = 2 << 20
};

/* A container's variables: those whose values the file gives, and those that only a pod has. */
struct variables {
    json_t *known, *late;
    bool any_may_come; /* through envFrom */
    size_t total;      /* of all that has been expanded */
    bool has_burst;
};

static bool is_given_to_tasks(const char *name)
{
    return gang_text_starts(name, "PET_") ||
           gang_text_is_among(name, PYTORCH_VARIABLES " TF_CONFIG");
}

static int check_size(const struct gang_spot *spot, const struct variables *variables)
{
    return variables->has_burst ? gang_spot_fail(spot, "$(...) expands to more than 128 KiB here, "
                                                       "or 2 MiB in all, which are the limits")
                                : 0;
}

/* A new string, or NULL if it names a variable that is not known yet. */
static json_t *expand(struct variables *variables, const char *text)
{
    json_auto_t *unknown = json_object();
    json_auto_t *expanded = gang_pod_expand(text, variables->known, unknown);
    variables->total += json_string_length(expanded);
    variables->has_burst = variables->has_burst ||
                           json_string_length(expanded) > GANG_LONGEST_WORD ||
                           variables->total > MOST_EXPANDED;
    if (variables->has_burst)
        return NULL;
    const char *name;
    const json_t *value;
    json_object_foreach(unknown, name, value)
        if (variables->any_may_come || json_object_get(variables->late, name) ||
            is_given_to_tasks(name))
            return NULL;
    return json_incref(expanded);
}

/* The operator adds its own after the template's, so that they win. */
static bool is_operators(const struct gang_job *job, const char *name)
{
    return gang_text_is_among(name,
                              job->kubeflow == GANG_PYTORCHJOB ? PYTORCH_VARIABLES : "TF_CONFIG");
}

static int read_variable(const struct gang_spot *entry, struct variables *variables)
{
    struct gang_spot name = gang_spot_get(entry, "name"), value = gang_spot_get(entry, "value");
    if (gang_spot_check_keys(entry, GANG_WORDS("name", "value", "valueFrom")) < 0 ||
        gang_spot_expect(&value, GANG_NODE_TEXT) < 0)
        return -1;
    const char *key = gang_spot_text(&name);
    if (!*key || strchr(key, '='))
        return gang_spot_fail(entry, "write a variable as {name: NAME, value: text}");
    json_t *text =
        gang_node_get(entry->node, "valueFrom") ? NULL : expand(variables, gang_spot_text(&value));
    if (check_size(entry, variables) < 0)
        return -1;
    json_object_del(variables->known, key);
    if (is_operators(entry->cursor.job, key)) {
        gang_spot_warn(entry, "ignored: %s is set for each task, as by the operator", key);
        json_decref(text);
        text = NULL;
    } else if (!text) {
        gang_spot_is_pod_only(entry);
    }
    return json_object_set_new(text ? variables->known : variables->late, key,
                               text ? text : json_true());
}

static int read_command(const struct gang_spot *container, struct variables *variables,
                        struct gang_role *role)
{
    struct gang_spot command = gang_spot_get(container, "command"),
                     args = gang_spot_get(container, "args");
    json_auto_t *written = json_array();
    const struct gang_field list = {.read = gang_read_list};
    if (gang_spot_expect(&command, GANG_NODE_LIST) < 0 ||
        gang_spot_expect(&args, GANG_NODE_LIST) < 0 ||
        gang_spot_read(&command, list, &written) < 0 || gang_spot_read(&args, list, &written) < 0)
        return -1;
    gang_spot_stand_for(command.node ? &command : args.node ? &args : container, role, "command");
    json_auto_t *words = json_array();
    for (size_t i = 0; i < json_array_size(written); i++)
        role->expands =
            json_array_append_new(words, expand(variables, gang_json_text_at(written, i))) < 0 ||
            role->expands;
    role->keeps_scripts = json_array_size(written) > 0;
    if (json_array_size(written))
        role->program.command = json_incref(role->expands ? written : words);
    return check_size(container, variables);
}

static int read_program(const struct gang_spot *container, struct gang_role *role)
{
    struct gang_spot env = gang_spot_get(container, "env"),
                     image = gang_spot_get(container, "image");
    json_auto_t *late = json_object();
    struct variables variables = {role->program.env, late,
                                  gang_node_get(container->node, "envFrom") != NULL};
    if (gang_spot_expect(&env, GANG_NODE_LIST) < 0)
        return -1;
    for (size_t i = 0; i < gang_spot_count(&env); i++) {
        struct gang_spot entry = gang_spot_item(&env, i);
        if (read_variable(&entry, &variables) < 0)
            return -1;
    }
    gang_spot_stand_for(&image, role, "image");
    return gang_spot_read(&image, (struct gang_field){.read = gang_read_text},
                          &role->program.image) < 0
               ? -1
               : read_command(container, &variables, role);
}

static int read_resources(const struct gang_spot *container, const json_t *typed,
                          struct gang_role *role)
{
    struct gang_spot resources = gang_spot_get(container, "resources");
    if (gang_spot_check_keys(&resources, GANG_WORDS("limits", "requests", "claims")) < 0)
        return -1;
    gang_spot_rest_is_pod_only(&resources, GANG_WORDS("limits", "requests"));
    for (const char *const *kind = GANG_WORDS("limits", "requests"); *kind; kind++) {
        struct gang_spot amounts = gang_spot_get(&resources, *kind);
        if (gang_spot_expect(&amounts, GANG_NODE_MAP) < 0)
            return -1;
        gang_spot_rest_is_pod_only(&amounts, GANG_WORDS("cpu", "memory", GANG_GPU_RESOURCE));
    }
    for (const char *const *key = GANG_WORDS("cpus", "memory", "gpus"); *key; key++)
        gang_spot_stand_for(&resources, role, *key);
    struct gang_error *error = resources.cursor.error;
    return gang_pod_read_resources(typed, role, error) < 0
               ? gang_fail(error, "%s.%s", gang_spot_place(&resources), error->text)
               : 0;
}

static int read_port(const struct gang_spot *container, struct gang_role *role)
{
    struct gang_spot ports = gang_spot_get(container, "ports");
    if (gang_spot_expect(&ports, GANG_NODE_LIST) < 0)
        return -1;
    for (size_t i = 0; i < gang_spot_count(&ports); i++) {
        struct gang_spot port = gang_spot_item(&ports, i), name = gang_spot_get(&port, "name");
        struct gang_spot number = gang_spot_get(&port, "containerPort");
        if (gang_text_is(gang_spot_text(&name), "tfjob-port") &&
            gang_spot_read(
                &number,
                (struct gang_field){.read = gang_read_integer, .least = 1, .most = UINT16_MAX},
                &role->port) < 0)
            return -1;
    }
    return 0;
}

/* Returns the index of the task's container. */
static int find_container(const struct gang_spot *containers, const char *wanted)
{
    struct gang_list names = {0};
    for (size_t i = 0; i < gang_spot_count(containers); i++) {
        struct gang_spot container = gang_spot_item(containers, i),
                         name = gang_spot_get(&container, "name");
        if (gang_text_is(gang_spot_text(&name), wanted))
            return (int)i;
        gang_list_add(&names, "\"%.80s\"", gang_spot_text(&name));
    }
    if (names.count == 1) {
        gang_spot_warn(containers, "has none named \"%s\", so the task runs in the only one",
                       wanted);
        return 0;
    }
    return gang_spot_fail(containers,
                          "has no container named \"%s\"%s%s; give the task's that name", wanted,
                          names.count ? ", only " : "", gang_list_text(&names));
}

int gang_kubeflow_read_template(const struct gang_spot *template, const char *container,
                                struct gang_role *role)
{
    struct gang_spot spec = gang_spot_get(template, "spec"),
                     metadata = gang_spot_get(template, "metadata");
    struct gang_spot containers = gang_spot_get(&spec, "containers");
    struct gang_spot selector = gang_spot_get(&spec, "nodeSelector");
    if (gang_spot_check_keys(template, GANG_WORDS("metadata", "spec")) < 0 ||
        gang_spot_expect(&metadata, GANG_NODE_MAP) < 0 ||
        gang_spot_expect(&spec, GANG_NODE_MAP) < 0 ||
        gang_spot_expect(&containers, GANG_NODE_LIST) < 0 ||
        gang_spot_read(&selector, (struct gang_field){.read = gang_read_pairs},
                       &role->program.labels) < 0)
        return -1;
    if (!containers.node)
        return gang_spot_fail(template, "needs spec.containers, with one named \"%s\"", container);
    int index = find_container(&containers, container);
    if (index < 0)
        return -1;
    struct gang_spot own = gang_spot_item(&containers, (size_t)index);
    if (gang_spot_expect(&own, GANG_NODE_MAP) < 0)
        return -1;
    gang_spot_stand_for(&selector, role, "labels");
    gang_spot_rest_is_pod_only(&metadata, GANG_WORDS("creationTimestamp"));
    gang_spot_rest_is_pod_only(&spec, GANG_WORDS("containers", "nodeSelector", "restartPolicy"));
    gang_spot_rest_is_pod_only(&own,
                               GANG_WORDS("name", "image", "command", "args", "env", "resources"));
    for (size_t i = 0; i < gang_spot_count(&containers); i++) {
        struct gang_spot other = gang_spot_item(&containers, i);
        if (i != (size_t)index)
            gang_spot_is_pod_only(&other);
    }

    role->template = gang_node_to_json(template->node, true);
    json_t *list = json_object_get(json_object_get(role->template, "spec"), "containers");
    json_array_insert(list, 0, json_array_get(list, (size_t)index));
    json_array_remove(list, (size_t)index + 1);
    return read_program(&own, role) < 0 || read_port(&own, role) < 0
               ? -1
               : read_resources(&own, json_array_get(list, 0), role);
}
