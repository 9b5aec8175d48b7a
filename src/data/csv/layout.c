#include "data/csv/layout.h"

#include "base/memory.h"
#include "data/csv/columns.h"
#include "data/csv/dialect.h"
#include "data/csv/header.h"
#include "data/csv/irregular_header.h"
#include "data/file_start.h"
#include "data/parse_error.h"
#include "data/plain_text.h"

#include <stdio.h>

enum {
    MOST_TITLE_ROWS = 32,
    MOST_COLUMNS = 1 << 20,
    ROWS_FOR_HEADER = 1000,
};

/* A row of another shape than the table's; or a text in the first cell alone, as a spreadsheet
 * pads a title. */
static bool may_be_title(const struct gang_dataset *dataset, const struct gang_csv_sample *sample,
                         size_t row)
{
    const struct gang_csv *csv = gang_csv(dataset);
    size_t count = gang_csv_sample_row(sample, row)->count;
    size_t filled = 0;
    struct gang_column_stats first = {0};
    struct gang_cell cell = gang_csv_sample_cell(sample, row, 0);
    gang_column_stats_add(&first, &csv->notation, sample->data, &cell, 1, 1);
    if (gang_column_stats_numbers(&first) || first.nans)
        return false;
    for (size_t i = 1; i < count; i++)
        filled += gang_csv_sample_text(sample, row, i).size > 0;
    return count != csv->dialect.cell_count || (count > 1 && !filled);
}

static bool has_names(const struct gang_csv_sample *sample, size_t row, const char *const *names,
                      size_t count, size_t *differing)
{
    if (gang_csv_sample_row(sample, row)->count != count)
        return false;
    for (*differing = 0; *differing < count; ++*differing) {
        GANG_AUTO_FREE char *name = gang_csv_sample_string(sample, row, *differing);
        if (!name || strcasecmp(name, names[*differing]) != 0)
            return false;
    }
    return true;
}

/* Holds a verdict that is not sure against the start of another file. */
static int ask_another_file(const struct gang_dataset *dataset, struct gang_prefix prefix,
                            const struct gang_csv_sample *sample, size_t row,
                            enum gang_header_verdict *verdict, struct gang_error *error)
{
    const struct gang_csv *csv = gang_csv(dataset);
    if (dataset->files.count < 2 || *verdict == GANG_IS_DATA || *verdict == GANG_IS_HEADER)
        return 0;
    GANG_AUTO_PREFIX_READER struct gang_prefix_reader prefix_reader = {{dataset}};
    GANG_AUTO_CSV_SAMPLE struct gang_csv_sample other = {0};
    size_t enough =
        2 * gang_csv_sample_row(sample, GANG_MIN(row + 1, sample->count - 1))->end + (16 << 10);
    for (size_t i = 1; i < GANG_MIN(dataset->files.count, MOST_TITLE_ROWS) && !other.count; i++) {
        size_t file = (prefix.file + i) % dataset->files.count;
        if (gang_prefix_reader_read(&prefix_reader, file, enough, error) < 0)
            return -1;
        size_t start = gang_dialect_skip(prefix_reader.prefix, csv->skip_lines, &(char){0});
        if (start != SIZE_MAX && gang_csv_sample_cut(&other, &csv->dialect, prefix_reader.prefix,
                                                     start, row + 2, error) < 0)
            return -1;
    }
    *verdict = gang_header_compare(*verdict, sample, &other, row);
    return 0;
}

/* What the options say of a row comes before what it looks like. */
static struct gang_header_evidence weigh(const struct gang_dataset *dataset,
                                         const struct gang_data_options *options,
                                         const struct gang_csv_sample *sample, size_t row)
{
    const struct gang_csv *csv = gang_csv(dataset);
    if (row >= sample->count ||
        gang_csv_sample_row(sample, row)->count != csv->dialect.cell_count ||
        options->header == GANG_NO)
        return (struct gang_header_evidence){GANG_IS_DATA, SIZE_MAX};
    struct gang_header_evidence evidence = gang_header_weigh(&csv->notation, sample, row);
    if (options->header == GANG_YES ||
        has_names(sample, row, options->names, options->name_count, &(size_t){0}))
        evidence.verdict = GANG_IS_HEADER;
    return evidence;
}

/* Finds the row below any titles that may be the header, and weighs it. */
static size_t find_top(const struct gang_dataset *dataset, const struct gang_data_options *options,
                       struct gang_csv_sample *sample, struct gang_header_evidence *evidence)
{
    const struct gang_csv *csv = gang_csv(dataset);
    size_t row = 0;
    while (row < GANG_MIN(sample->count, MOST_TITLE_ROWS) && may_be_title(dataset, sample, row))
        row++;
    if (csv->dialect.cell_count > 1 && options->header != GANG_NO)
        gang_csv_sample_drop_copies(sample, row);
    *evidence = weigh(dataset, options, sample, row);
    /* A padded title cannot be told from a short header, unless a sure header follows. */
    bool first_fits = row && gang_csv_sample_row(sample, 0)->count == csv->dialect.cell_count;
    if (!row || (evidence->verdict >= GANG_IS_LIKELY_HEADER &&
                 (!first_fits || evidence->telling_cell != SIZE_MAX)))
        return row;
    *evidence = weigh(dataset, options, sample, 0);
    return 0;
}

static void warn_of_doubt(struct gang_dataset *dataset, const struct gang_csv_sample *sample,
                          size_t row, bool is_header)
{
    struct gang_slice line = {sample->data + gang_csv_sample_row(sample, row)->start};
    line.size = gang_csv_sample_row(sample, row)->end - gang_csv_sample_row(sample, row)->start;
    line.size -=
        line.size && (line.data[line.size - 1] == '\n' || line.data[line.size - 1] == '\r');
    gang_dataset_warn(
        dataset,
        "the first row, \"%s\", could be the header or data, and is taken as %s; give "
        "%s or %s",
        gang_excerpt(line).text, is_header ? "the header" : "data",
        gang_advise(dataset, "header", "True").text, gang_advise(dataset, "header", "False").text);
}

/* A header that ends with a separator, as its rows do, has no column there. */
static void drop_unnamed_last(struct gang_dialect *dialect, const struct gang_csv_sample *sample,
                              size_t header)
{
    for (size_t row = header; row < sample->count; row++)
        if (gang_csv_sample_row(sample, row)->count == dialect->cell_count &&
            !gang_csv_sample_row(sample, row)->ends_empty)
            return;
    if (dialect->cell_count > 1 && !dialect->has_trailing_separator) {
        dialect->cell_count--;
        dialect->has_trailing_separator = true;
    }
}

/* Returns how many rows the header and what is above it take. */
static ssize_t find_header(struct gang_dataset *dataset, const struct gang_data_options *options,
                           struct gang_prefix prefix, size_t start, struct gang_csv_sample *sample,
                           struct gang_error *error)
{
    struct gang_csv *csv = gang_csv(dataset);
    struct gang_dialect *dialect = &csv->dialect;
    struct gang_header_evidence evidence = {GANG_IS_HEADER, SIZE_MAX};
    int is_odd = gang_odd_header_find(dataset, options, prefix, start, sample, error);
    if (is_odd < 0)
        return -1;
    size_t row = is_odd ? 0 : find_top(dataset, options, sample, &evidence);
    enum gang_header_verdict verdict = evidence.verdict;
    if (ask_another_file(dataset, prefix, sample, row, &verdict, error) < 0)
        return -1;
    if (options->name_count && verdict == GANG_IS_HEADER_BY_CUSTOM)
        verdict = GANG_IS_DATA; /* names are given more often for a file that has none */
    bool is_header = verdict >= GANG_IS_LIKELY_HEADER;
    if (verdict == GANG_IS_LIKELY_DATA || verdict == GANG_IS_LIKELY_HEADER)
        warn_of_doubt(dataset, sample, row, is_header);
    if (options->name_count ? options->name_count + 1 == dialect->cell_count : is_header)
        drop_unnamed_last(dialect, sample, row);
    if (!is_header)
        return 0;

    csv->has_names_in_comment = csv->has_names_in_comment && is_odd;
    if (row)
        gang_dataset_warn(dataset, "%s above the header, from \"%s\" on, passed over as a title",
                          gang_count_label((int64_t)row, "row").text,
                          gang_excerpt(gang_csv_sample_text(sample, 0, 0)).text);
    csv->telling_cell = evidence.telling_cell;
    if (!(csv->header = calloc(dialect->cell_count + 1, sizeof *csv->header)))
        return gang_fail_memory(error);
    for (size_t i = 0; i < dialect->cell_count; i++)
        if (!(csv->header[i] = gang_csv_sample_string(sample, row, i)))
            return gang_fail_memory(error);
    return (ssize_t)row + 1;
}

static int find_numeric_cells(struct gang_dataset *dataset, const struct gang_csv_sample *sample,
                              size_t first, struct gang_error *error)
{
    struct gang_csv *csv = gang_csv(dataset);
    struct gang_dialect *dialect = &csv->dialect;
    size_t end = GANG_MIN(sample->count, first + ROWS_FOR_HEADER);
    if (!(csv->is_numeric = calloc(dialect->cell_count + 1, sizeof *csv->is_numeric)))
        return gang_fail_memory(error);
    for (size_t i = 0; i < dialect->cell_count; i++) {
        struct gang_column_stats stats =
            gang_column_stats_take(&csv->notation, sample, i, first, end);
        csv->is_numeric[i] = gang_column_stats_is_mostly_numeric(&stats);
    }
    if (sample->starts_in_doubt && !csv->is_numeric[0])
        gang_dataset_warn(dataset,
                          "the lines at the top that start with # are taken as comments, though "
                          "one could be a row; give %s or %s",
                          gang_advise(dataset, "comment", "#").text,
                          gang_advise(dataset, "comment", "None").text);
    return 0;
}

/* Whether the text starts with an object or an array that has a line, or all the rest, to itself.
 */
static bool is_json(struct gang_prefix prefix)
{
    json_error_t outcome;
    json_auto_t *value =
        json_loadb(prefix.bytes.data, prefix.bytes.size,
                   JSON_DISABLE_EOF_CHECK | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, &outcome);
    struct gang_slice rest = prefix.bytes;
    gang_slice_take(&rest, (size_t)outcome.position);
    if (value) {
        rest.size = GANG_MIN(rest.size, gang_lines_next(rest, true));
        return gang_line_is_hollow(rest, " ");
    }
    /* Python writes NaN into JSON, so an object that has come to its first value will do. */
    const char *start = prefix.bytes.data;
    size_t read = (size_t)outcome.position;
    return (read > 2 && start[0] == '{' && start[1] == '"' && memmem(start, read, "\":", 2)) ||
           (!rest.size && !prefix.is_whole && outcome.position > 0 &&
            json_error_code(&outcome) == json_error_premature_end_of_input);
}

static struct gang_dialect dialect_from(const struct gang_data_options *options, char named)
{
    struct gang_dialect dialect = {
        .separator = {(char)(options->separator ? options->separator : named)},
        .quote = options->quote ? options->quote : '"',
        .escape = options->escape ? options->escape : GANG_NO_CHARACTER,
        .comment = options->comment ? options->comment : '#',
        .comment_was_given = options->comment != 0,
    };
    if (options->long_separator)
        snprintf(dialect.separator, sizeof dialect.separator, "%s", options->long_separator);
    if (dialect.escape == dialect.quote) /* which is how Spark is told to double its quotes */
        dialect.escape = GANG_NO_CHARACTER;
    return dialect;
}

/* Learns all that one file's start can tell. Returns 1 to ask for a longer prefix. */
static int learn_from_start(struct gang_dataset *dataset, const struct gang_data_options *options,
                            struct gang_prefix prefix, struct gang_error *error)
{
    struct gang_csv *csv = gang_csv(dataset);
    struct gang_dialect *dialect = &csv->dialect;
    char named = 0, rival = 0;
    csv->skip_lines = options->skip_lines;
    size_t start = gang_dialect_skip(prefix, options->skip_lines, &named);
    if (start == SIZE_MAX)
        return 1;
    *dialect = dialect_from(options, named);
    if (!*dialect->separator && is_json(prefix))
        return gang_fail_as(error, GANG_ERROR_DATA,
                            "it is JSON or JSON lines, and not a table; read it as lines, or give "
                            "its separator if it is one");
    GANG_AUTO_CSV_SAMPLE struct gang_csv_sample sample = {0};
    if (gang_dialect_find(dataset, gang_may_find_escape(options), prefix, start, &rival, error) <
            0 ||
        gang_csv_sample_cut(&sample, dialect, prefix, start, SIZE_MAX, error) < 0)
        return -1;
    if (sample.is_short && sample.count < 3)
        return 1;
    if (dialect->cell_count > MOST_COLUMNS)
        return gang_fail_as(error, GANG_ERROR_DATA, "a table has at most %d columns", MOST_COLUMNS);
    if (!csv->notation.decimal && strchr(dialect->separator, ','))
        csv->notation.decimal = '.';

    if (rival)
        gang_dataset_warn(
            dataset,
            "both \"%s\" and \"%c\" cut the rows evenly, and the first is taken as the "
            "separator; give %s or %s",
            dialect->separator, rival, gang_advise(dataset, "separator", dialect->separator).text,
            gang_advise(dataset, "separator", (char[]){rival, 0}).text);
    gang_dialect_study_quotes(dataset, &sample);
    csv->header_choice = options->header;
    csv->telling_cell = SIZE_MAX;
    ssize_t first = find_header(dataset, options, prefix, start, &sample, error);
    return first < 0 ? -1 : find_numeric_cells(dataset, &sample, (size_t)first, error);
}

int gang_layout_learn(struct gang_dataset *dataset, const struct gang_data_options *options,
                      struct gang_prefix prefix, struct gang_error *error)
{
    const char *path =
        dataset->files.count ? dataset->files.entries[prefix.file].path : options->paths[0];
    int more = learn_from_start(dataset, options, prefix, error);
    if (more < 0)
        return gang_fail_in(error, "%s", path);
    return more ? more : gang_columns_choose(dataset, options, path, error);
}

/* What a file's first row has, in the cells where the table has numbers. */
struct first_row {
    size_t texts, numbers;
};

static struct first_row look_at_first_row(const struct gang_dataset *dataset,
                                          const struct gang_csv_sample *sample)
{
    const struct gang_csv *csv = gang_csv(dataset);
    struct gang_notation notation = csv->notation;
    struct first_row first = {0};
    notation.decimal = 0; /* so that the answer is the same before that is found, and after */
    for (size_t i = 0; i < csv->dialect.cell_count; i++) {
        if (csv->is_numeric[i]) {
            struct gang_column_stats own = gang_column_stats_take(&notation, sample, i, 0, 1);
            first.texts += own.texts;
            first.numbers += gang_column_stats_is_mostly_numeric(&own);
        }
    }
    return first;
}

/* As "region,2023" does with "region,2022", though the rest of it would pass for data. */
static bool shares_a_name(const struct gang_dataset *dataset, const struct gang_csv_sample *sample)
{
    const struct gang_csv *csv = gang_csv(dataset);
    for (size_t i = 0; i < csv->dialect.cell_count; i++)
        if (!csv->is_numeric[i] && *csv->header[i] &&
            gang_slice_equals(gang_csv_sample_text(sample, 0, i), gang_slice_of(csv->header[i])))
            return true;
    return false;
}

static int fail_other_header(const struct gang_dataset *dataset,
                             const struct gang_csv_sample *sample, struct gang_error *error)
{
    const struct gang_csv *csv = gang_csv(dataset);
    size_t count = csv->dialect.cell_count, differing = count;
    has_names(sample, 0, (const char *const *)csv->header, count, &differing);
    if (differing == count)
        return gang_fail_as(
            error, GANG_ERROR_DATA,
            "its first row has %s, and the other files have %zu; is its separator "
            "another?",
            gang_count_label((int64_t)gang_csv_sample_row(sample, 0)->count, "cell").text, count);
    return gang_fail_as(
        error, GANG_ERROR_DATA,
        "its header has \"%s\" where the other files have \"%s\"; all need the same "
        "columns in the same order",
        gang_excerpt(gang_csv_sample_text(sample, 0, differing)).text, csv->header[differing]);
}

int gang_layout_find_start(const struct gang_dataset *dataset, struct gang_prefix prefix,
                           size_t *start, struct gang_error *error)
{
    const struct gang_csv *csv = gang_csv(dataset);
    const struct gang_dialect *dialect = &csv->dialect;
    GANG_AUTO_CSV_SAMPLE struct gang_csv_sample sample = {0};
    if ((*start = gang_dialect_skip(prefix, csv->skip_lines, &(char){0})) == SIZE_MAX)
        return 1;
    if (gang_csv_sample_cut(&sample, dialect, prefix, *start, MOST_TITLE_ROWS + 1, error) < 0)
        return -1;
    if (csv->header && csv->has_names_in_comment && sample.last_comment) {
        if (sample.is_short && !sample.count)
            return 1;
        if (gang_csv_sample_cut(&sample, dialect, prefix, sample.last_comment, 1, error) < 0)
            return -1;
    }
    size_t row = 0;
    for (; csv->header && row < sample.count; row++) {
        if (has_names(&sample, row, (const char *const *)csv->header, dialect->cell_count,
                      &(size_t){0})) {
            *start = gang_csv_sample_row(&sample, row)->end;
            return 0;
        }
        if (!may_be_title(dataset, &sample, row))
            break;
    }
    if (sample.is_short && row == sample.count)
        return 1;
    *start = sample.count ? gang_csv_sample_row(&sample, 0)->start : sample.rest;
    if (!sample.count || csv->header_choice == GANG_NO)
        return 0;
    struct first_row first = look_at_first_row(dataset, &sample);
    if (!csv->header && first.texts && !first.numbers)
        return gang_fail_as(error, GANG_ERROR_DATA,
                            "it starts with text where the table has numbers, but the first file "
                            "has no header; put a file with the header first, or give %s",
                            gang_advise(dataset, "header", "False").text);
    /* The later parts of a file that was split have no header. */
    if (!csv->header || (csv->header_choice == GANG_DETECT && first.numbers && !first.texts &&
                         !shares_a_name(dataset, &sample)))
        return 0;
    return fail_other_header(dataset, &sample, error);
}
