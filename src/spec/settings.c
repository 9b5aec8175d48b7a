#include "spec/settings.h"

#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "engine/type.h"

#include <string.h>

/* Every key's offset is 0, so each reader's target is the section itself. */
int gang_setting_store(const struct gang_field *field, void *target, json_t *value)
{
    json_object_set_new(target, field->key, value);
    return 0;
}

int gang_setting_text(struct gang_cursor *cursor, const struct gang_field *field,
                      const struct gang_node *node, void *target)
{
    GANG_AUTO_FREE char *text = NULL;
    if (gang_read_text(cursor, field, node, (void *)&text) < 0)
        return -1;
    return gang_setting_store(field, target, gang_json_string(text));
}

int gang_setting_text_or_empty(struct gang_cursor *cursor, const struct gang_field *field,
                               const struct gang_node *node, void *target)
{
    if (node->kind == GANG_NODE_TEXT && !*node->text)
        return gang_setting_store(field, target, json_string(""));
    return gang_setting_text(cursor, field, node, target);
}

int gang_setting_flag(struct gang_cursor *cursor, const struct gang_field *field,
                      const struct gang_node *node, void *target)
{
    int flag;
    if (gang_read_flag(cursor, field, node, &flag) < 0)
        return -1;
    return gang_setting_store(field, target, json_boolean(flag));
}

int gang_setting_integer(struct gang_cursor *cursor, const struct gang_field *field,
                         const struct gang_node *node, void *target)
{
    int number;
    if (gang_read_integer(cursor, field, node, &number) < 0)
        return -1;
    return gang_setting_store(field, target, json_integer(number));
}

int gang_setting_size(struct gang_cursor *cursor, const struct gang_field *field,
                      const struct gang_node *node, void *target)
{
    int64_t bytes;
    if (gang_read_size(cursor, field, node, &bytes) < 0)
        return -1;
    return gang_setting_store(field, target, json_integer(bytes));
}

static void add_items_between_commas(json_t *items, const char *text)
{
    while (*(text += strspn(text, ", \t\n"))) {
        size_t length = strcspn(text, ",");
        while (strchr(" \t\n", text[length - 1]))
            length--;
        json_array_append_new(items, json_stringn(text, length));
        text += length;
    }
}

int gang_setting_list(struct gang_cursor *cursor, const struct gang_field *field,
                      const struct gang_node *node, void *target)
{
    json_auto_t *items = json_array();
    if (node->kind == GANG_NODE_TEXT)
        add_items_between_commas(items, node->text);
    else if (gang_read_list(cursor, field, node, (void *)&items) < 0)
        return -1;
    return gang_setting_store(field, target, json_incref(items));
}

int gang_setting_pairs(struct gang_cursor *cursor, const struct gang_field *field,
                       const struct gang_node *node, void *target)
{
    json_auto_t *pairs = json_object();
    if (gang_read_pairs(cursor, field, node, (void *)&pairs) < 0)
        return -1;
    return gang_setting_store(field, target, json_incref(pairs));
}

int gang_setting_mapping(struct gang_cursor *cursor, const struct gang_field *field,
                         const struct gang_node *node, void *target)
{
    if (node->kind != GANG_NODE_MAP)
        return gang_cursor_fail(cursor, node, "takes a mapping; write {key: value}");
    return gang_setting_store(field, target, gang_node_to_json(node, false));
}

static json_t *make_section(struct gang_job *job, const char *engine)
{
    if (!json_object_get(job->sections, engine))
        json_object_set_new(job->sections, engine, json_object());
    return json_object_get(job->sections, engine);
}

int gang_read_section(struct gang_cursor *cursor, const struct gang_field *field,
                      const struct gang_node *node, void *target)
{
    return gang_read_inner(cursor, field, node, make_section(cursor->job, field->key));
}

int gang_job_set_in_section(struct gang_job *job, const char *place, const char *engine,
                            const char *key, const char *value, struct gang_error *error)
{
    struct gang_cursor cursor = {job, place, GANG_FROM_FLAG, .error = error};
    snprintf(cursor.path, sizeof cursor.path, "%s", engine);
    json_object_update_missing_new(job->places, json_pack("{so}", engine, gang_json_string(place)));

    GANG_AUTO_FREE char *text = gang_format("%s", value);
    const struct gang_node node = {GANG_NODE_TEXT, .text = text};
    const struct gang_field *field = gang_field_find(gang_engine_find(engine)->settings, key);
    return gang_field_read(&cursor, field, &node, make_section(job, engine));
}

json_t *gang_job_settings(const struct gang_job *job)
{
    return json_object_get(job->sections, job->engine);
}
