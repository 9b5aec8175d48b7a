#include "data/csv/partitions.h"

#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/number.h"

#include <ctype.h>

enum {
    MOST_KEYS = 64
};

#define NO_VALUE "__HIVE_DEFAULT_PARTITION__"

/* The length of the deepest folder that was named and holds every file, with its last slash. */
static size_t measure_root(const struct gang_fs_listing *files, const char *first_path)
{
    const char *first = files->entries[0].path;
    size_t length = 0;
    while (first[length] && first[length] == first_path[length])
        length++;
    length += !first_path[length] && first[length] == '/';
    for (size_t i = 1; i < files->count; i++)
        while (strncmp(files->entries[i].path, first, length) != 0)
            length--;
    while (length && first[length - 1] != '/')
        length--;
    return length;
}

/* Takes the next folder that has a key and a value off a path. */
static bool take_pair(const char **path, struct gang_slice *key, struct gang_slice *value)
{
    for (const char *end; (end = strchr(*path, '/'));) {
        const char *start = *path, *sign = memchr(start, '=', (size_t)(end - start));
        *path = end + 1;
        if (sign && sign > start) {
            *key = (struct gang_slice){start, (size_t)(sign - start)};
            *value = (struct gang_slice){sign + 1, (size_t)(end - sign - 1)};
            return true;
        }
    }
    return false;
}

/* Hive writes a slash, a colon and their like as %2F and so on. */
static void append_unescaped(struct gang_buffer *out, struct gang_slice text)
{
    while (text.size) {
        char byte = *gang_slice_take(&text, 1).data;
        if (byte == '%' && text.size >= 2 && isxdigit((uint8_t)text.data[0]) &&
            isxdigit((uint8_t)text.data[1])) {
            byte = (char)strtol((char[]){text.data[0], text.data[1], '\0'}, NULL, 16);
            gang_slice_take(&text, 2);
        }
        gang_buffer_append(out, &byte, 1);
    }
}

/* The keys as the folders have them, and the column of each, or SIZE_MAX if the files have it. */
struct keys {
    struct gang_slice written[MOST_KEYS];
    size_t columns[MOST_KEYS];
    size_t count;
};

static size_t find_key(const struct keys *keys, struct gang_slice key)
{
    size_t i = 0;
    while (i < keys->count && !gang_slice_equals(keys->written[i], key))
        i++;
    return i;
}

static int add_key(struct keys *keys, struct gang_slice key, struct gang_partitions *partitions,
                   json_t *names, struct gang_error *error)
{
    if (keys->count == MOST_KEYS)
        return gang_fail_as(error, GANG_ERROR_DATA, "key=value folders give at most %d columns",
                            MOST_KEYS);
    GANG_AUTO_BUFFER struct gang_buffer decoded = {0};
    append_unescaped(&decoded, key);
    const char *name = gang_buffer_text(&decoded);
    bool is_new = true;
    for (size_t i = 0; is_new && i < json_array_size(names); i++)
        is_new = strcasecmp(gang_json_text_at(names, i), name) != 0;
    keys->written[keys->count] = key;
    keys->columns[keys->count++] = is_new ? partitions->count++ : SIZE_MAX;
    if (decoded.failed || (is_new && json_array_append_new(names, gang_json_string(name)) < 0))
        return gang_fail_memory(error);
    return 0;
}

static void read_values(struct gang_partitions *partitions, const struct keys *keys,
                        const char *path, struct gang_cell *values)
{
    struct gang_buffer *text = &partitions->text;
    for (struct gang_slice key, value; take_pair(&path, &key, &value);) {
        size_t column = keys->columns[find_key(keys, key)], begin = text->size;
        if (column == SIZE_MAX || gang_slice_equals(value, gang_slice_of(NO_VALUE)))
            continue;
        append_unescaped(text, value);
        values[column] = (struct gang_cell){(uint32_t)begin, (uint32_t)(text->size - begin)};
    }
}

int gang_partitions_find(struct gang_dataset *dataset, const char *first_path, json_t *names,
                         struct gang_error *error)
{
    const struct gang_fs_listing *files = &dataset->files;
    struct gang_partitions *partitions = &gang_csv(dataset)->partitions;
    if (!files->count)
        return 0;
    size_t root = measure_root(files, first_path);
    struct keys keys = {0};
    for (size_t i = 0; i < files->count; i++) {
        const char *path = files->entries[i].path + root;
        for (struct gang_slice key, value; take_pair(&path, &key, &value);)
            if (find_key(&keys, key) == keys.count &&
                add_key(&keys, key, partitions, names, error) < 0)
                return -1;
    }
    if (!partitions->count)
        return 0;
    partitions->values = calloc(files->count * partitions->count, sizeof *partitions->values);
    gang_buffer_append(&partitions->text, (char[GANG_CELL_MARGIN]){0}, GANG_CELL_MARGIN);
    for (size_t i = 0; partitions->values && i < files->count; i++)
        read_values(partitions, &keys, files->entries[i].path + root,
                    partitions->values + i * partitions->count);
    return partitions->values && !partitions->text.failed ? 0 : gang_fail_memory(error);
}
