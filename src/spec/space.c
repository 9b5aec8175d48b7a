#include "spec/space.h"

#include "base/file.h"
#include "base/folded_json.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"
#include "spec/random_search.h"
#include "spec/sweep.h"
#include "spec/yaml.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

static int check_key(const char *key, struct gang_error *error)
{
    bool plain = isalpha((unsigned char)*key) || *key == '_';
    for (const char *next = key; *next; next++)
        plain = plain && (isalnum((unsigned char)*next) || strchr("_-.", *next));
    if (plain)
        return 0;
    return gang_fail(error,
                     "\"%.80s\" cannot be a key; use a letter and then letters, digits, "
                     "and any of _ - .",
                     key);
}

static char *trim(char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    for (char *end = text + strlen(text); end > text && isspace((unsigned char)end[-1]);)
        *--end = '\0';
    return text;
}

/* Cuts *rest at its "=", and returns the key; or NULL. */
static const char *take_key(const json_t *axes, char **rest, struct gang_error *error)
{
    bool valid = gang_text_is_valid(*rest);
    const char *key = trim(strsep(rest, "="));
    if (!valid)
        gang_fail(error, "it is not UTF-8 text");
    else if (!*rest)
        gang_fail(error, "there is no = after the key");
    else if (json_object_get(axes, key))
        gang_fail(error, "%s is given twice; put all of its values in one place", key);
    else if (check_key(key, error) == 0)
        return key;
    return NULL;
}

int gang_space_add_grid(json_t *axes, const char *text, struct gang_error *error)
{
    GANG_AUTO_FREE char *copy = gang_format("%s", text);
    char *rest = copy;
    const char *key = take_key(axes, &rest, error);
    if (!key)
        return -1;
    json_t *values = json_array();
    json_object_set_new(axes, key, values);
    while (rest) {
        const char *value = trim(strsep(&rest, ","));
        if (!*value)
            return gang_fail(error, "value %zu is empty; write KEY=A,B,C",
                             json_array_size(values) + 1);
        json_array_append_new(values, json_string(value));
    }
    return 0;
}

static bool read_bound(char *text, double *bound, bool *whole)
{
    char *end;
    text = trim(text);
    *bound = strtod(text, &end);
    *whole = *whole && gang_integer_parse(text, &(int64_t){0});
    return end != text && !*end && fabs(*bound) < 1e15;
}

int gang_space_add_range(json_t *axes, const char *text, struct gang_error *error)
{
    GANG_AUTO_FREE char *copy = gang_format("%s", text);
    char *rest = copy;
    const char *key = take_key(axes, &rest, error);
    if (!key)
        return -1;
    double low;
    double high;
    bool whole = true;
    if (!read_bound(strsep(&rest, ":"), &low, &whole) || !rest ||
        !read_bound(strsep(&rest, ":"), &high, &whole) ||
        (rest && strcasecmp(trim(rest), "log") != 0))
        return gang_fail(error, "write KEY=LOW:HIGH or KEY=LOW:HIGH:log, as in lr=1e-4:0.1:log");
    if (low > high || (rest && low <= 0))
        return gang_fail(error, "LOW must not be above HIGH, and with :log must be above zero");
    return json_object_set_new(
        axes, key,
        json_pack("{sf sf sb sb}", "low", low, "high", high, "log", rest != NULL, "whole", whole));
}

static int read_row(json_t *rows, const struct gang_node *node, struct gang_error *error)
{
    if (node->kind != GANG_NODE_MAP)
        return gang_fail(error, "the file must be a YAML or JSON list with a mapping for each "
                                "trial, as in: - {lr: 0.1, units: 64}");
    json_t *row = json_object();
    json_array_append_new(rows, row);
    const json_t *first = json_array_get(rows, 0);
    for (size_t i = 0; i < node->count; i += 2) {
        const char *key = node->items[i]->text;
        if (check_key(key, error) < 0)
            return -1;
        if (node->items[i + 1]->kind != GANG_NODE_TEXT)
            return gang_fail(error, "%s takes one number or text; put it in quotes", key);
        json_object_set_new(row, key, json_string(node->items[i + 1]->text));
        if (!json_object_get(first, key))
            return gang_fail(error, "the first trial has no %s; give all the same keys", key);
    }
    if (json_object_size(row) < json_object_size(first))
        return gang_fail(error, "this trial lacks a key of the first; give all the same keys");
    return 0;
}

static int read_rows(json_t *rows, const char *path, const struct gang_node *documents,
                     struct gang_error *error)
{
    bool listed = documents->count == 1 && documents->items[0]->kind == GANG_NODE_LIST;
    const struct gang_node *list = listed ? documents->items[0] : documents;
    if (list->count == 0)
        return gang_fail(error, "%s: there is no trial in it", path);
    for (size_t i = 0; i < list->count; i++)
        if (read_row(rows, list->items[i], error) < 0)
            return gang_fail(error, "%s:%d: %s", path, list->items[i]->line, error->text);
    return 0;
}

int gang_space_read_list(json_t *rows, const char *path, struct gang_error *error)
{
    GANG_AUTO_BUFFER struct gang_buffer text = {0};
    if (gang_file_read(path, GANG_YAML_MAX_BYTES, &text) < 0)
        return errno == EFBIG ? gang_fail(error, "%s: a list holds at most %s", path,
                                          gang_size_label(GANG_YAML_MAX_BYTES).text)
                              : gang_fail_errno(error, "cannot read %s", path);
    struct gang_yaml *yaml = gang_yaml_parse(path, gang_buffer_text(&text), text.size, error);
    int result = yaml ? read_rows(rows, path, gang_yaml_documents(yaml), error) : -1;
    gang_yaml_destroy(yaml);
    return result;
}

/* As the word that the trial's command gets. */
static json_t *draw(const json_t *axis, uint64_t *state)
{
    if (json_is_array(axis)) {
        double last = (double)json_array_size(axis) - 1;
        double index = gang_random_search_draw(state, 0, last, false, true);
        return json_incref(json_array_get(axis, (size_t)index));
    }
    double low = gang_json_number(axis, "low");
    double high = gang_json_number(axis, "high");
    bool is_whole = gang_json_flag(axis, "whole");
    double value = gang_random_search_draw(state, low, high, gang_json_flag(axis, "log"), is_whole);
    if (is_whole)
        return json_sprintf("%.0f", value);
    GANG_AUTO_FREE char *rounded = gang_format("%.*g", GANG_DRAW_DIGITS, value);
    if (strtod(rounded, NULL) == value)
        return json_string(rounded);
    return json_sprintf("%.*g", GANG_DRAW_MOST_DIGITS, value);
}

/* Takes over `words`. A word that reads as a number is one in the results. */
static void add_trial(json_t *trials, json_t *words)
{
    json_t *params = json_object();
    const char *key;
    json_t *word;
    json_object_foreach(words, key, word) {
        json_auto_t *number = json_loads(json_string_value(word), JSON_DECODE_ANY, NULL);
        json_object_set(params, key, json_is_number(number) ? number : word);
    }
    GANG_AUTO_FREE char *text = gang_must(json_dumps(words, JSON_COMPACT | JSON_SORT_KEYS));
    json_array_append_new(trials, gang_json_fold(json_pack("{so ss so}", "params", params, "key",
                                                           text, "words", words)));
}

/* How many trials each row gives, or -1. */
static double count_points(const json_t *rows, json_t *axes, int draws, struct gang_error *error)
{
    double points = 1;
    const char *key;
    const json_t *axis;
    json_object_foreach(axes, key, axis) {
        if (json_object_get(json_array_get(rows, 0), key))
            return gang_fail(error, "%s is in the list as well as in a flag; remove one", key);
        if (!json_is_array(axis) && draws < 0)
            return gang_fail(error, "%s has a range, so say how many to draw with --random N", key);
        points *= (double)json_array_size(axis);
    }
    return draws < 0 ? points : draws;
}

int gang_space_expand(const json_t *rows, json_t *axes, int draws, int seed, json_t *trials,
                      struct gang_error *error)
{
    double points = count_points(rows, axes, draws, error);
    double total = points * (double)GANG_MAX(json_array_size(rows), 1);
    if (points < 0)
        return -1;
    if (total > (double)GANG_MAX_TRIALS)
        return gang_fail(error,
                         "%.0f trials are more than the limit of %d; draw some with --random",
                         total, GANG_MAX_TRIALS);

    uint64_t state = 0;
    for (size_t i = 0; i < (size_t)total; i++) {
        size_t span = (size_t)points;
        state = i % span ? state : (uint64_t)seed;
        json_t *words = json_object();
        json_object_update(words, json_array_get(rows, i / span));
        const char *key;
        const json_t *axis;
        json_object_foreach(axes, key, axis) {
            size_t size = GANG_MAX(json_array_size(axis), 1);
            span = GANG_MAX(span / size, 1); /* so the last axis turns fastest */
            json_object_set_new(words, key,
                                draws < 0 ? json_incref(json_array_get(axis, i / span % size))
                                          : draw(axis, &state));
        }
        add_trial(trials, words);
    }
    return 0;
}
