#include "data/csv/columns.h"

#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/csv/partitions.h"
#include "data/csv/type_scan.h"
#include "data/csv/types.h"
#include "data/parse_error.h"

struct table {
    struct gang_dataset *dataset;
    const struct gang_data_options *options;
    json_t *names;           /* by position */
    json_t *positions;       /* by name */
    struct gang_column *all; /* by position, with what the options say of each */
    struct gang_error *error;
};

static int add_name(struct table *table, const char *written)
{
    size_t position = json_array_size(table->names);
    if (!gang_text_is_valid(written) && !table->dataset->keeps_bytes &&
        !table->dataset->purpose.only_counts)
        return gang_fail_as(table->error, GANG_ERROR_DATA,
                            "the header's \"%s\" is not UTF-8; if the file is Latin-1 or from "
                            "Windows, give encoding=\"cp1252\"",
                            gang_excerpt(gang_slice_of(written)).text);
    json_t *name = *written ? gang_json_string(written) : json_sprintf("column_%zu", position);
    while (name && json_object_get(table->positions, json_string_value(name))) {
        json_auto_t *taken = name;
        name = json_sprintf("%s_%zu", json_string_value(taken), position);
        if (!table->dataset->purpose.only_counts)
            gang_dataset_warn(table->dataset, "a second column named \"%s\" is read as \"%s\"",
                              json_string_value(taken), name ? json_string_value(name) : "");
    }
    if (json_array_append_new(table->names, name) < 0 ||
        json_object_set_new(table->positions, json_string_value(name),
                            json_integer((json_int_t)position)) < 0)
        return gang_fail_memory(table->error);
    return 0;
}

static int name_columns(struct table *table)
{
    const struct gang_data_options *options = table->options;
    char *const *header = gang_csv(table->dataset)->header;
    size_t count = gang_csv(table->dataset)->dialect.cell_count;
    if (count && options->name_count && options->name_count != count)
        return gang_fail_as(table->error, GANG_ERROR_ARGUMENT, "there are %s for %s",
                            gang_count_label((int64_t)options->name_count, "name").text,
                            gang_count_label((int64_t)count, "column").text);
    for (size_t i = 0; i < GANG_MAX(count, options->name_count); i++)
        if (add_name(table, options->name_count ? options->names[i] : header ? header[i] : "") < 0)
            return -1;
    if (!count)
        return 0;
    if (gang_partitions_find(table->dataset, options->paths[0], table->names, table->error) < 0)
        return -1;
    for (size_t i = count; i < json_array_size(table->names); i++)
        if (json_object_set_new(table->positions, gang_json_text_at(table->names, i),
                                json_integer((json_int_t)i)) < 0)
            return gang_fail_memory(table->error);
    return 0;
}

/* Letter case counts only between names that differ in nothing else. */
static ssize_t find_column(struct table *table, const struct gang_column *spec)
{
    size_t count = json_array_size(table->names);
    const json_t *exact = spec->name ? json_object_get(table->positions, spec->name) : NULL;
    if (exact || (!spec->name && spec->position < count))
        return exact ? (ssize_t)json_integer_value(exact) : (ssize_t)spec->position;
    if (!gang_csv(table->dataset)
             ->dialect.cell_count) /* with no rows, it has whatever is asked for */
        return add_name(table, spec->name ? spec->name : "") < 0 ? -1 : (ssize_t)count;
    if (!spec->name)
        return gang_fail_as(table->error, GANG_ERROR_ARGUMENT,
                            "there is no column %zu; they go from 0 to %zu", spec->position,
                            count - 1);
    struct gang_list known = {0};
    for (size_t i = 0; i < count; i++) {
        if (strcasecmp(gang_json_text_at(table->names, i), spec->name) == 0)
            return (ssize_t)i;
        gang_list_add(&known, "\"%s\"", gang_json_text_at(table->names, i));
    }
    const struct gang_dataset *dataset = table->dataset;
    const struct gang_csv *csv = gang_csv(dataset);
    if (csv->has_names_in_comment && !table->options->name_count &&
        (!csv->header || spec->name[0] == '#')) {
        struct gang_label advice = spec->name[0] == '#' ? gang_advise(dataset, "comment", "None")
                                                        : gang_advise(dataset, "header", "True");
        return gang_fail_as(table->error, GANG_ERROR_ARGUMENT,
                            "there is no column \"%s\", only %s; if the line that starts with # is "
                            "the header, give %s",
                            spec->name, gang_list_text(&known), advice.text);
    }
    return gang_fail_as(table->error, GANG_ERROR_ARGUMENT, "there is no column \"%s\", only %s",
                        spec->name, gang_list_text(&known));
}

/* Lays what the user asked for over what is known of its column, and returns that. */
static struct gang_column *apply(struct table *table, const struct gang_column *spec)
{
    ssize_t position = find_column(table, spec);
    if (position < 0)
        return NULL;
    struct gang_column *column = &table->all[position];
    column->type = spec->type ? spec->type : column->type;
    column->fill = spec->fill ? spec->fill : column->fill;
    return column;
}

/* Fills in the columns that are read, in their order. Their types may still be unknown. */
static int select_columns(struct table *table, struct gang_column *selected, size_t count)
{
    const struct gang_data_options *options = table->options;
    for (size_t i = 0; i < count; i++) {
        const struct gang_column *spec = options->column_count ? &options->columns[i] : NULL;
        struct gang_column *column = spec ? apply(table, spec) : &table->all[i];
        if (!column)
            return -1;
        selected[i] = *column;
        selected[i].position = (size_t)(column - table->all);
        selected[i].type = column->type ? column->type : options->other_type;
        selected[i].name =
            spec && spec->name ? spec->name : gang_json_text_at(table->names, selected[i].position);
    }
    return 0;
}

static bool is_text(const struct table *table, size_t position)
{
    enum gang_column_type type = table->all[position].type;
    type = type ? type : table->options->other_type;
    return type ? gang_column_is_string(type) : !gang_csv(table->dataset)->is_numeric[position];
}

/* Both would be values if the columns were text. Which of them are read makes no difference. */
static void settle_comments_and_hollows(const struct table *table)
{
    struct gang_dataset *dataset = table->dataset;
    struct gang_csv *csv = gang_csv(dataset);
    struct gang_dialect *dialect = &csv->dialect;
    enum gang_choice choice = table->options->skip_empty_rows;
    dialect->skips_hollow_rows = choice == GANG_YES;
    for (size_t i = 0; choice == GANG_DETECT && i < dialect->cell_count; i++)
        dialect->skips_hollow_rows = dialect->skips_hollow_rows || !is_text(table, i);
    dialect->starts_with_numbers = csv->is_numeric[0] && !is_text(table, 0);
}

/* A row of only separators is a spreadsheet's padding if some column has a value in every other
 * row. If all columns have gaps, it is a row in which they all happen to have one. */
static bool all_have_gaps(const struct gang_column_stats *column_stats, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!column_stats[i].missing)
            return false;
    return count > 1;
}

static void take_stats_of_folders(const struct gang_dataset *dataset,
                                  struct gang_column_stats *column_stats)
{
    const struct gang_partitions *partitions = &gang_csv(dataset)->partitions;
    const struct gang_notation notation = gang_partitions_notation(dataset);
    for (size_t i = 0; i < partitions->count; i++)
        gang_column_stats_add(&column_stats[i], &notation, partitions->text.data,
                              partitions->values + i, partitions->count, dataset->files.count);
}

/* Reads through the files, and settles what their start left open. */
static int scan(const struct table *table, const struct gang_column *selected, size_t count,
                struct gang_column_stats *column_stats, const char *path)
{
    struct gang_dataset *dataset = table->dataset;
    struct gang_csv *csv = gang_csv(dataset);
    struct gang_dialect *dialect = &csv->dialect;
    size_t cells = dialect->cell_count;
    bool may_find_escape =
        gang_may_find_escape(table->options) && dialect->escape == GANG_NO_CHARACTER;
    if (gang_type_scan(dataset, may_find_escape, column_stats, table->error) < 0)
        return -1;
    if (table->options->skip_empty_rows == GANG_DETECT && all_have_gaps(column_stats, cells))
        dialect->skips_hollow_rows = false;

    GANG_AUTO_FREE bool *are_numbers = calloc(cells + 1, sizeof *are_numbers);
    if (!are_numbers)
        return gang_fail_memory(table->error);
    for (size_t i = 0; i < count; i++)
        if (selected[i].position < cells && !gang_column_is_string(selected[i].type))
            are_numbers[selected[i].position] = true;
    if (gang_types_find_decimal(dataset, column_stats, are_numbers, cells, table->error) < 0)
        return gang_fail_in(table->error, "%s", path);
    for (size_t i = 0; i < cells; i++)
        gang_column_stats_settle(&column_stats[i], csv->notation.decimal);
    take_stats_of_folders(dataset, column_stats + cells);
    return 0;
}

static int add_column(struct gang_dataset *dataset, struct gang_column column,
                      enum gang_column_type detected, bool has_long_integers,
                      struct gang_error *error)
{
    bool is_detected = !column.type;
    column.type = is_detected ? detected : column.type;
    if (column.type == GANG_COLUMN_TEXT && dataset->keeps_bytes)
        column.type = GANG_COLUMN_BYTES;
    if (gang_dataset_add_column(dataset, &column, error) < 0)
        return -1;
    struct gang_column_extra *extra = &dataset->extras[dataset->column_count - 1];
    extra->type_was_detected = is_detected;
    extra->has_long_integers = has_long_integers;
    return 0;
}

static int add_as_scanned(const struct table *table, const struct gang_column *selected,
                          size_t count, const char *path)
{
    struct gang_dataset *dataset = table->dataset;
    GANG_AUTO_FREE struct gang_column_stats *column_stats =
        calloc(json_array_size(table->names) + 1, sizeof *column_stats);
    if (!column_stats)
        return gang_fail_memory(table->error);
    if (scan(table, selected, count, column_stats, path) < 0)
        return -1;
    size_t warned = dataset->warnings.size;
    for (const struct gang_column *column = selected; column < selected + count; column++) {
        const struct gang_column_stats *stats = &column_stats[column->position];
        enum gang_column_type type = column->type ?: gang_types_choose(dataset, column, stats);
        if (add_column(dataset, *column, type, stats->long_integers, table->error) < 0)
            return gang_fail_in(table->error, "%s", path);
    }
    if (dataset->purpose.only_counts) /* so the types are of no interest */
        dataset->warnings.size = warned;
    return 0;
}

/* If the files have changed since, convert.c refuses the values that these types would alter. */
static int add_as_found(struct gang_dataset *dataset, const struct gang_column *selected,
                        const struct gang_findings *findings, struct gang_error *error)
{
    struct gang_csv *csv = gang_csv(dataset);
    csv->notation.decimal = findings->decimal;
    csv->dialect.escape = findings->escape;
    csv->dialect.skips_hollow_rows = findings->skips_hollow_rows;
    for (size_t i = 0; i < findings->column_count; i++)
        if (add_column(dataset, selected[i], findings->columns[i].type,
                       findings->have_long_integers[i], error) < 0)
            return -1;
    return 0;
}

static int apply_types(struct table *table)
{
    const struct gang_data_options *options = table->options;
    for (size_t i = 0; i < options->type_count; i++)
        if (!apply(table, &options->types[i]))
            return -1;
    return 0;
}

int gang_columns_choose(struct gang_dataset *dataset, const struct gang_data_options *options,
                        const char *path, struct gang_error *error)
{
    json_auto_t *names = json_array();
    json_auto_t *positions = json_object();
    struct table table = {dataset, options, names, positions, .error = error};
    if (name_columns(&table) < 0)
        return gang_fail_in(error, "%s", path);
    size_t most = json_array_size(names) + options->type_count + options->column_count;
    GANG_AUTO_FREE struct gang_column *all = table.all = calloc(most + 1, sizeof *all);
    GANG_AUTO_FREE struct gang_column *selected = calloc(most + 1, sizeof *selected);
    if (!all || !selected)
        return gang_fail_memory(error);
    if (apply_types(&table) < 0)
        return gang_fail_in(error, "%s", path);
    size_t count = options->column_count ? options->column_count : json_array_size(names);
    if (select_columns(&table, selected, count) < 0)
        return gang_fail_in(error, "%s", path);

    settle_comments_and_hollows(&table);
    const struct gang_findings *findings = dataset->purpose.findings;
    if (findings && findings->column_count == count)
        return add_as_found(dataset, selected, findings, error);
    return add_as_scanned(&table, selected, count, path);
}
