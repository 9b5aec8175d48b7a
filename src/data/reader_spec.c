#include "data/reader_spec.h"

#include "base/json.h"
#include "base/memory.h"
#include "data/arrow/stream.h"
#include "data/open.h"

#include <string.h>

static json_t *load(const char *spec, struct gang_error *error)
{
    json_error_t problem;
    json_t *object = json_loads(spec, 0, &problem);
    if (!object)
        gang_fail_as(error, GANG_ERROR_ARGUMENT, "paths and names must be UTF-8, with no NUL: %s",
                     problem.text);
    return object;
}

static size_t size_at(const json_t *object, const char *key)
{
    return (size_t)gang_json_integer(object, key);
}

/* These borrow their strings from the reader spec. */
static const char **read_texts(const json_t *list, size_t *count)
{
    const char **texts = calloc((*count = json_array_size(list)) + 1, sizeof *texts);
    for (size_t i = 0; texts && i < *count; i++)
        texts[i] = gang_json_text_at(list, i);
    return texts;
}

static struct gang_column *read_columns(const json_t *list, size_t *count)
{
    struct gang_column *columns = calloc((*count = json_array_size(list)) + 1, sizeof *columns);
    for (size_t i = 0; columns && i < *count; i++) {
        const json_t *one = json_array_get(list, i);
        columns[i] = (struct gang_column){.name = json_string_value(json_object_get(one, "name")),
                                          .position = size_at(one, "position"),
                                          .type = (enum gang_column_type)size_at(one, "type"),
                                          .fill = json_string_value(json_object_get(one, "fill")),
                                          .is_ragged = gang_json_flag(one, "is_ragged"),
                                          .width = size_at(one, "width")};
    }
    return columns;
}

static bool has_columns(const struct gang_dataset *dataset, const json_t *expected)
{
    size_t count;
    const struct gang_column *columns = gang_dataset_columns(dataset, &count);
    bool are_same = count == json_array_size(expected);
    for (size_t i = 0; are_same && i < count; i++) {
        const json_t *one = json_array_get(expected, i);
        are_same = strcmp(columns[i].name, gang_json_text(one, "name")) == 0 &&
                   columns[i].type == size_at(one, "type");
    }
    return are_same || !expected;
}

char *gang_reader_spec_findings(const struct gang_dataset *dataset, struct gang_error *error)
{
    json_t *columns = json_array();
    for (size_t i = 0; i < dataset->column_count; i++) {
        const struct gang_column *column = &dataset->columns[i];
        json_array_append_new(columns,
                              json_pack("{ss si sb}", "name", column->name, "type", column->type,
                                        "has_long_integers", dataset->extras[i].has_long_integers));
    }
    struct gang_findings found = {0};
    if (dataset->format->get_findings)
        dataset->format->get_findings(dataset, &found);
    json_auto_t *findings =
        json_pack("{so si si sb sI}", "found_columns", columns, "found_decimal", found.decimal,
                  "found_escape", found.escape, "found_skips_hollow_rows", found.skips_hollow_rows,
                  "row_size", (json_int_t)dataset->row_size);
    char *text = json_dumps(findings, JSON_COMPACT);
    if (!text)
        gang_fail_memory(error);
    return text;
}

void gang_reader_spec_free(char *text)
{
    free(text);
}

static struct gang_dataset *open_with_findings(const struct gang_data_options *options,
                                               const json_t *all, struct gang_error *error)
{
    const json_t *found = json_object_get(all, "found_columns");
    struct gang_findings findings = {
        .decimal = gang_json_int_or(all, "found_decimal", 0),
        .escape = gang_json_int_or(all, "found_escape", 0),
        .skips_hollow_rows = gang_json_flag(all, "found_skips_hollow_rows"),
    };
    GANG_AUTO_FREE struct gang_column *columns = read_columns(found, &findings.column_count);
    GANG_AUTO_FREE bool *have_long_integers = calloc(findings.column_count + 1, sizeof(bool));
    if (!(findings.columns = columns) || !(findings.have_long_integers = have_long_integers)) {
        gang_fail_memory(error);
        return NULL;
    }
    for (size_t i = 0; i < findings.column_count; i++)
        have_long_integers[i] = gang_json_flag(json_array_get(found, i), "has_long_integers");
    const struct gang_purpose purpose = {.only_counts = gang_json_flag(all, "only_counts"),
                                         .advises_flags = gang_json_flag(all, "advises_flags"),
                                         .findings = findings.decimal ? &findings : NULL};
    return gang_dataset_open_for(options, purpose, error);
}

static struct gang_dataset *open_table(const json_t *stream, struct gang_error *error)
{
    const struct gang_table_names names = {.id = (char *)gang_json_text(stream, "id"),
                                           .path = (char *)gang_json_text(stream, "path"),
                                           .digest = (char *)gang_json_text(stream, "digest")};
    size_t count;
    GANG_AUTO_FREE struct gang_column *columns =
        read_columns(json_object_get(stream, "columns"), &count);
    if (columns)
        return gang_arrow_dataset_open(&names, columns, count, error);
    gang_fail_memory(error);
    return NULL;
}

struct gang_dataset *gang_reader_spec_open(const char *spec, struct gang_error *error)
{
    json_auto_t *all = load(spec, error);
    if (!all)
        return NULL;
    if (json_object_get(all, "stream"))
        return open_table(json_object_get(all, "stream"), error);
    struct gang_data_options options = {
        .format = (enum gang_data_format)size_at(all, "format"),
        .encoding = json_string_value(json_object_get(all, "encoding")),
        .other_type = (enum gang_column_type)size_at(all, "other_type"),
        .header = (enum gang_choice)size_at(all, "header"),
        .separator = gang_json_int_or(all, "separator", 0),
        .long_separator = json_string_value(json_object_get(all, "long_separator")),
        .decimal = gang_json_int_or(all, "decimal", 0),
        .thousands = gang_json_int_or(all, "thousands", 0),
        .escape = gang_json_int_or(all, "escape", 0),
        .skip_empty_rows = (enum gang_choice)size_at(all, "skip_empty_rows"),
        .quote = gang_json_int_or(all, "quote", 0),
        .comment = gang_json_int_or(all, "comment", 0),
        .skip_lines = size_at(all, "skip_lines"),
        .skip_bad_rows = gang_json_flag(all, "skip_bad_rows"),
        .split_by_scan = gang_json_flag(all, "split_by_scan"),
        .record_limit = size_at(all, "record_limit"),
        .buffer_size = size_at(all, "buffer_size"),
        .threads = (int)GANG_MIN(size_at(all, "threads"), INT32_MAX)};
    GANG_AUTO_FREE const char **paths =
        read_texts(json_object_get(all, "paths"), &options.path_count);
    GANG_AUTO_FREE const char **names =
        read_texts(json_object_get(all, "names"), &options.name_count);
    GANG_AUTO_FREE const char **missing =
        read_texts(json_object_get(all, "missing"), &options.missing_count);
    GANG_AUTO_FREE struct gang_column *columns =
        read_columns(json_object_get(all, "columns"), &options.column_count);
    GANG_AUTO_FREE struct gang_column *types =
        read_columns(json_object_get(all, "types"), &options.type_count);
    if (!(options.paths = paths) || !(options.names = names) || !(options.columns = columns) ||
        !(options.types = types) || !(options.missing = missing)) {
        gang_fail_memory(error);
        return NULL;
    }
    struct gang_dataset *dataset = open_with_findings(&options, all, error);
    if (!dataset || has_columns(dataset, json_object_get(all, "found_columns")))
        return dataset;
    gang_dataset_close(dataset);
    gang_fail_as(error, GANG_ERROR_DATA,
                 "the columns of %s have changed since this reader was made; make a new one",
                 paths[0]);
    return NULL;
}

int gang_reader_spec_pass(const char *spec, struct gang_pass *pass, struct gang_error *error)
{
    json_auto_t *all = load(spec, error);
    const json_t *shard = json_object_get(all, "shard");
    *pass = (struct gang_pass){.shard = {size_at(shard, "index"), size_at(shard, "count"),
                                         gang_json_flag(shard, "by_rank")},
                               .batch_size = size_at(all, "batch_size"),
                               .batch_bytes = size_at(all, "batch_bytes"),
                               .shuffle = gang_json_flag(all, "shuffle"),
                               .seed = size_at(all, "seed"),
                               .epoch = size_at(all, "epoch"),
                               .batches = size_at(all, "batches"),
                               .records = size_at(all, "records")};
    return all ? 0 : -1;
}

int gang_values_to_objects(const struct gang_values *values, void **objects,
                           void *(*make)(const char *data, ptrdiff_t size))
{
    const char *data = values->data ? values->data : "";
    for (size_t i = 0; i < values->count; i++)
        if (!(objects[i] =
                  make(data + values->offsets[i], values->offsets[i + 1] - values->offsets[i])))
            return -1;
    return 0;
}
