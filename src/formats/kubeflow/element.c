#include "formats/kubeflow/element.h"

#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "formats/kubeflow/detect_template.h"

#include <stdarg.h>
#include <string.h>

struct gang_element gang_element_get(const struct gang_element *map, const char *key)
{
    int line = map->node ? map->node->line : 1;
    for (size_t i = 0; map->node && map->node->kind == GANG_NODE_MAP && i < map->node->count;
         i += 2)
        if (gang_text_is(map->node->items[i]->text, key))
            line = map->node->items[i]->line;
    return (struct gang_element){gang_cursor_enter(&map->cursor, key, line),
                                 gang_node_get(map->node, key), map->pod_only};
}

struct gang_element gang_element_item(const struct gang_element *list, size_t index)
{
    const struct gang_node *node = list->node->items[index];
    GANG_AUTO_FREE char *key = gang_format("%zu", index);
    return (struct gang_element){gang_cursor_enter(&list->cursor, key, node->line), node,
                                 list->pod_only};
}

size_t gang_element_count(const struct gang_element *element)
{
    if (!element->node)
        return 0;
    return element->node->kind == GANG_NODE_MAP ? element->node->count / 2 : element->node->count;
}

const char *gang_element_key(const struct gang_element *map, size_t index)
{
    return map->node->items[2 * index]->text;
}

const char *gang_element_text(const struct gang_element *element)
{
    return element->node ? element->node->text : "";
}

const char *gang_element_place(const struct gang_element *element)
{
    return gang_json_text(element->cursor.job->places, element->cursor.path);
}

void gang_element_stand_for(const struct gang_element *element, const struct gang_role *role,
                            const char *key)
{
    GANG_AUTO_FREE char *path = role ? gang_format("roles.%s%s%s", role->name, *key ? "." : "", key)
                                     : gang_format("%s", key);
    json_object_set_new(element->cursor.job->places, path,
                        json_string(gang_element_place(element)));
}

int gang_element_fail(const struct gang_element *element, const char *format, ...)
{
    char cause[sizeof element->cursor.error->text];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    return gang_fail(element->cursor.error, "%s: %s", gang_element_place(element), cause);
}

void gang_element_warn(const struct gang_element *element, const char *format, ...)
{
    char text[sizeof element->cursor.error->text];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (element->node)
        gang_job_warn(element->cursor.job, "%s: %s", gang_element_place(element), text);
}

int gang_element_read(const struct gang_element *element, struct gang_field field, void *target)
{
    struct gang_cursor cursor = element->cursor;
    if (field.read != gang_read_list && field.read != gang_read_pairs &&
        gang_element_check_filled(element, true) < 0)
        return -1;
    return element->node ? field.read(&cursor, &field, element->node, target) : 0;
}

int gang_element_read_choice(const struct gang_element *element, const char *const *choices,
                             int *choice)
{
    const struct gang_field field = {.read = gang_read_choice, .choices = choices};
    return gang_element_read(element, field, choice);
}

int gang_element_read_integer(const struct gang_element *element, int least, int most, int *number)
{
    const struct gang_field field = {.read = gang_read_integer, .least = least, .most = most};
    return gang_element_read(element, field, number);
}

int gang_element_read_pairs(const struct gang_element *element, json_t **pairs)
{
    return gang_element_read(element, (struct gang_field){.read = gang_read_pairs}, pairs);
}

int gang_element_expect(const struct gang_element *element, enum gang_node_kind kind)
{
    static const char *const wanted[] = {
        [GANG_NODE_TEXT] = "text",
        [GANG_NODE_LIST] = "a list, such as [a, b] or lines that start with -",
        [GANG_NODE_MAP] = "a mapping of keys to values",
    };
    if (element->node && element->node->kind != kind)
        return gang_element_fail(element, "takes %s", wanted[kind]);
    return 0;
}

static bool is_among(const char *const *words, const char *word)
{
    while (*words && !gang_text_is(*words, word))
        words++;
    return *words != NULL;
}

int gang_element_check_keys(const struct gang_element *map, const char *const *known)
{
    if (gang_element_expect(map, GANG_NODE_MAP) < 0)
        return -1;
    for (size_t i = 0; i < gang_element_count(map); i++) {
        struct gang_guess guess = {.word = gang_element_key(map, i)};
        if (is_among(known, guess.word))
            continue;
        struct gang_list keys = {0};
        for (const char *const *key = known; *key; key++) {
            gang_guess_offer(&guess, *key);
            gang_list_add(&keys, "%s", *key);
        }
        struct gang_element stray = gang_element_get(map, guess.word);
        if (guess.best)
            return gang_element_fail(&stray, "unknown key; did you mean \"%s\"?", guess.best);
        return gang_element_fail(&stray, "unknown key; the keys here are: %s",
                                 gang_list_text(&keys));
    }
    return 0;
}

void gang_element_mark_pod_only(const struct gang_element *element)
{
    if (element->node && (*element->node->text || element->node->count))
        json_array_append_new(element->pod_only, json_string(gang_element_place(element)));
}

void gang_element_mark_rest_pod_only(const struct gang_element *map, const char *const *used)
{
    for (size_t i = 0; i < gang_element_count(map); i++) {
        struct gang_element inner = gang_element_get(map, gang_element_key(map, i));
        if (!is_among(used, gang_element_key(map, i)))
            gang_element_mark_pod_only(&inner);
    }
}

int gang_element_check_filled(const struct gang_element *element, bool is_name)
{
    struct gang_error *error = element->cursor.error;
    if (gang_unfilled_check(gang_element_text(element), is_name, error) < 0)
        return gang_element_fail(element, "%s", error->text);
    for (size_t i = 0; i < gang_element_count(element); i++) {
        struct gang_element inner = element->node->kind == GANG_NODE_MAP
                                        ? gang_element_get(element, gang_element_key(element, i))
                                        : gang_element_item(element, i);
        if (gang_element_check_filled(&inner, false) < 0)
            return -1;
    }
    return 0;
}
