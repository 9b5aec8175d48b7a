#include "base/folded_json.h"

#include "base/json.h"
#include "base/memory.h"

#include <ctype.h>
#include <string.h>

json_t *gang_json_fold(json_t *object)
{
    GANG_AUTO_BUFFER struct gang_buffer text = {0};
    gang_json_append(&text, object);
    json_decref(object);
    return json_stringn_nocheck(gang_must(text.failed ? NULL : text.data), text.size);
}

json_t *gang_json_unfold(const json_t *array, size_t index)
{
    json_t *element = json_array_get(array, index);
    if (!json_is_string(element))
        return json_incref(element);
    return json_loads(json_string_value(element), JSON_ALLOW_NUL, NULL);
}

/* What is left of `path` below this key: "" at its end, and NULL if it leads elsewhere. */
static const char *path_below(const char *path, const char *key)
{
    size_t length = strcspn(path, ".");
    if (strlen(key) != length || strncmp(key, path, length) != 0)
        return NULL;
    return path + length + (path[length] == '.');
}

struct cursor {
    const char *next, *end;
};

static bool take_sign(struct cursor *cursor, char sign)
{
    while (cursor->next < cursor->end && isspace((unsigned char)*cursor->next))
        cursor->next++;
    bool is_there = cursor->next < cursor->end && *cursor->next == sign;
    cursor->next += is_there;
    return is_there;
}

static json_t *take_value(struct cursor *cursor)
{
    json_error_t progress;
    json_t *value = json_loadb(cursor->next, (size_t)(cursor->end - cursor->next),
                               JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, &progress);
    cursor->next += value ? progress.position : 0;
    return value;
}

/* This and the next start after the opening bracket. */
static json_t *take_array(struct cursor *cursor)
{
    json_auto_t *array = json_array();
    while (!take_sign(cursor, ']')) {
        if (json_array_size(array) && !take_sign(cursor, ','))
            return NULL;
        const char *start = cursor->next;
        json_auto_t *element = take_value(cursor);
        if (!element)
            return NULL;
        json_array_append_new(array, json_stringn_nocheck(start, (size_t)(cursor->next - start)));
    }
    return json_incref(array);
}

static json_t *take_object(struct cursor *cursor, const char *path)
{
    json_auto_t *object = json_object();
    while (!take_sign(cursor, '}')) {
        if (json_object_size(object) && !take_sign(cursor, ','))
            return NULL;
        json_auto_t *key = take_value(cursor);
        if (!json_is_string(key) || !take_sign(cursor, ':'))
            return NULL;
        const char *below = path_below(path, json_string_value(key));
        json_t *value;
        if (below && take_sign(cursor, *below ? '{' : '['))
            value = *below ? take_object(cursor, below) : take_array(cursor);
        else
            value = take_value(cursor);
        if (json_object_set_new(object, json_string_value(key), value) < 0)
            return NULL;
    }
    return json_incref(object);
}

json_t *gang_json_load_folded(const char *text, size_t size, const char *path)
{
    struct cursor cursor = {text, text + size};
    json_auto_t *object = take_sign(&cursor, '{') ? take_object(&cursor, path) : NULL;
    return !take_sign(&cursor, '}') && cursor.next == cursor.end ? json_incref(object) : NULL;
}

/* gang_json_append takes only an object or an array. */
static void append_any(struct gang_buffer *out, json_t *value)
{
    GANG_AUTO_BUFFER struct gang_buffer text = {0};
    json_auto_t *wrapped = json_pack("[O]", value);
    gang_json_append(&text, wrapped);
    out->failed = out->failed || text.failed;
    if (!text.failed)
        gang_buffer_append(out, text.data + 1, text.size - 2);
}

static void append_array(struct gang_buffer *out, const json_t *array)
{
    gang_buffer_append(out, "[", 1);
    for (size_t i = 0; i < json_array_size(array); i++)
        gang_buffer_print(out, "%s%s", i ? "," : "", gang_json_text_at(array, i));
    gang_buffer_append(out, "]", 1);
}

void gang_json_append_unfolded(struct gang_buffer *out, const json_t *object, const char *path)
{
    if (!json_is_array(gang_json_at(object, path))) {
        gang_json_append(out, object);
        return;
    }
    const char *key, *sign = "{";
    json_t *value;
    json_object_foreach((json_t *)object, key, value) {
        json_auto_t *name = json_string(key);
        gang_buffer_append(out, sign, 1);
        append_any(out, name);
        gang_buffer_append(out, ":", 1);
        const char *below = path_below(path, key);
        if (!below)
            append_any(out, value);
        else if (*below)
            gang_json_append_unfolded(out, value, below);
        else
            append_array(out, value);
        sign = ",";
    }
    gang_buffer_append(out, "}", 1);
}
