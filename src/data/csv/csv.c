/* Reading a table's rows: cutting a tile of them that stays in the first-level cache, and then
 * converting it. */
#include "base/memory.h"
#include "data/csv/convert.h"
#include "data/csv/layout.h"
#include "data/csv/notation.h"
#include "data/formats.h"
#include "data/number.h"
#include "data/parse_error.h"
#include "data/plain_text.h"

enum {
    TILE_CELLS = 2048
};

static size_t valid_size(const struct gang_parse *parse)
{
    for (size_t i = 0; parse->rows && i < parse->dataset->column_count; i++)
        if (parse->dataset->columns[i].type == GANG_COLUMN_TEXT)
            return gang_scan_utf8(parse->bytes.data, parse->bytes.size);
    return 0;
}

static bool may_need_escape(const struct gang_dialect *dialect, struct gang_slice line)
{
    const char escaped_quote[] = {'\\', (char)dialect->quote};
    return dialect->escape == GANG_NO_CHARACTER &&
           memmem(line.data, line.size, escaped_quote, sizeof escaped_quote);
}

/* `line` is all the text of a row that is garbled, unfinished, or of the wrong shape. */
static int fail_row(struct gang_parse *parse, struct gang_slice line, struct gang_cut cut)
{
    const struct gang_dataset *dataset = parse->dataset;
    const struct gang_csv *csv = gang_csv(dataset);
    size_t start = (size_t)(line.data - parse->bytes.data);
    if (may_need_escape(&csv->dialect, line))
        return gang_parse_fail(parse, start,
                               "the row's quotes do not pair up; if a backslash stands before each "
                               "quote inside a cell, as Spark writes them, give %s",
                               gang_advise(dataset, "escape", "\\").text);
    if (cut.outcome == GANG_CUT_UNFINISHED)
        return gang_parse_fail(parse, start,
                               "a quote in this row is never closed; the file may be cut off, or "
                               "need %s",
                               gang_advise(dataset, "quote", "None").text);
    if (cut.outcome == GANG_CUT_GARBLED)
        return gang_parse_fail(parse, start,
                               "text follows a cell's closing quote; double any quote inside a "
                               "quoted cell, or give %s if the file has no quoted cells",
                               gang_advise(dataset, "quote", "None").text);
    const char *advice = dataset->purpose.advises_flags
                             ? "; fix it, or if it is above the table, give --skip-lines"
                             : "; fix it, or give skip_bad_rows=True; or if it is above the table, "
                               "give skip_lines";
    const char *cause = cut.count < csv->dialect.cell_count
                            ? "; it may be cut off, or lack the separators of its empty cells"
                            : "";
    return gang_parse_fail(parse, start, "the row has %s, and the table has %zu: \"%s\"%s%s",
                           gang_count_label((int64_t)cut.count, "cell").text,
                           csv->dialect.cell_count, gang_excerpt(line).text, cause, advice);
}

enum verdict {
    KEEP,
    PASS,
    FAIL
};

/* For a row that is not plainly a good one. `line` is all of its text. */
static enum verdict judge(struct gang_parse *parse, struct gang_slice line, struct gang_cut cut)
{
    const struct gang_dialect *dialect = &gang_csv(parse->dataset)->dialect;
    size_t start = (size_t)(line.data - parse->bytes.data);
    bool fits = cut.count == dialect->cell_count && cut.outcome == GANG_CUT_ROW;
    if (line.size > parse->dataset->record_limit) {
        gang_parse_fail_too_long(parse, start);
        return FAIL;
    }
    if ((!fits || dialect->skips_hollow_rows) && gang_line_is_hollow(line, dialect->separator)) {
        parse->tally.hollow_rows += cut.count > 1;
        return PASS;
    }
    if (fits || (uint8_t)line.data[0] == dialect->comment)
        return fits ? KEEP : PASS;
    if (parse->dataset->skips_bad_rows) {
        /* A quote that was left open has swallowed all the rows up to the next. */
        bool may_be_many = cut.outcome == GANG_CUT_GARBLED;
        parse->tally.bad_rows +=
            1 + (may_be_many ? gang_simd()->count_breaks(line.data, line.size) : 0);
        return PASS;
    }
    fail_row(parse, line, cut);
    return FAIL;
}

/* Cuts rows for as long as they are plainly good ones with no quoted cell, and returns how many. */
__attribute__((noinline)) static size_t cut_plain_rows(struct gang_cutter *cutter,
                                                       const struct gang_dialect *dialect,
                                                       struct gang_cell *cells, size_t most)
{
    const uint8_t *data = (const uint8_t *)cutter->data;
    const size_t size = cutter->size, count = dialect->cell_count, step = cutter->separator_size;
    const int separator = (uint8_t)dialect->separator[0];
    const int quote = dialect->quote, comment = dialect->comment;
    struct gang_marks marks = cutter->marks;
    size_t rows = 0, start = cutter->at;
    for (; rows < most && start < size; rows++) {
        if (data[start] <= ' ' || data[start] == separator || data[start] == comment)
            break;
        const struct gang_cell *last = cells + count - 1;
        size_t at = start, end;
        while ((end = gang_marks_take(&marks)) < size && data[at] != quote &&
               data[end] == separator && cells != last) {
            *cells++ = (struct gang_cell){(uint32_t)at, (uint32_t)(end - at)};
            at = end + step;
        }
        if (end == size || cells != last || data[at] == quote || data[end] == separator)
            break;
        *cells++ = (struct gang_cell){(uint32_t)at, (uint32_t)(end - at)};
        if (data[end] == '\r' && end + 1 < size && data[end + 1] == '\n')
            end = gang_marks_take(&marks);
        start = end + 1;
    }
    if (rows)
        gang_marks_seek(&cutter->marks, cutter->at = start);
    return rows;
}

/* Fills the tile, unless the bytes end or a row is bad. Returns 1 if there may be more. */
static int cut_tile(struct gang_parse *parse, struct gang_cutter *shared, struct gang_cell *cells,
                    size_t most, size_t *rows)
{
    const struct gang_dialect dialect = gang_csv(parse->dataset)->dialect;
    const size_t limit = parse->dataset->record_limit;
    bool may_be_plain = !shared->is_spaced && dialect.cell_count && shared->size <= limit;
    size_t count = may_be_plain ? cut_plain_rows(shared, &dialect, cells, most) : 0;
    cells += count * dialect.cell_count;
    struct gang_cutter cutter = *shared; /* so that it can live in registers */
    int result = 1;
    while (count < most && result > 0) {
        if (!gang_cutter_find_row(&cutter)) {
            result = 0;
            break;
        }
        size_t start = cutter.at;
        int first = (uint8_t)cutter.data[start];
        if (first == dialect.comment &&
            (dialect.comment_was_given ||
             (dialect.starts_with_numbers && gang_cutter_is_at_prose(&cutter)))) {
            result = gang_cutter_skip_line(&cutter);
            continue;
        }
        struct gang_cut cut = gang_cut_row(&cutter, cells, dialect.cell_count);
        enum verdict verdict = KEEP;
        if (cut.outcome == GANG_CUT_UNFINISHED) {
            result = 0;
            break;
        }
        if (cut.outcome != GANG_CUT_ROW || cut.count != dialect.cell_count || first <= ' ' ||
            first == (uint8_t)dialect.separator[0] || cutter.at - start > limit)
            verdict =
                judge(parse, (struct gang_slice){cutter.data + start, cutter.at - 1 - start}, cut);
        count += verdict == KEEP;
        cells += verdict == KEEP ? dialect.cell_count : 0;
        result = verdict == FAIL ? -1 : 1;
    }
    *shared = cutter;
    *rows = count;
    return result;
}

static bool is_header_again(const struct gang_dataset *dataset, const char *data,
                            const struct gang_cell *cells)
{
    const struct gang_csv *csv = gang_csv(dataset);
    for (size_t i = 0; i < csv->dialect.cell_count; i++) {
        struct gang_slice text = gang_cell_trim(gang_cell_text(data, cells[i]));
        if (!gang_slice_equals(gang_skip_byte_order_mark(text), gang_slice_of(csv->header[i])))
            return false;
    }
    return true;
}

/* Files that were joined end to end have their header again and again. Returns how many of the
 * rows are left without those. */
static size_t drop_headers(const struct gang_dataset *dataset, const char *data,
                           struct gang_cell *cells, size_t rows)
{
    const struct gang_csv *csv = gang_csv(dataset);
    const size_t count = csv->dialect.cell_count;
    size_t kept = 0;
    for (size_t row = 0; row < rows; row++) {
        const struct gang_cell *own = cells + row * count;
        struct gang_slice telling = gang_cell_text(data, own[csv->telling_cell]);
        bool is_plain_number = telling.size && (unsigned)(telling.data[0] - '0') < 10 &&
                               telling.data[0] != csv->header[csv->telling_cell][0];
        if (!is_plain_number && is_header_again(dataset, data, own))
            continue;
        if (kept < row)
            memcpy(cells + kept * count, own, count * sizeof *cells);
        kept++;
    }
    return kept;
}

static int parse_table(struct gang_parse *parse)
{
    const struct gang_dialect *dialect = &gang_csv(parse->dataset)->dialect;
    bool ends_file = parse->ending == GANG_ENDS_FILE;
    size_t most = TILE_CELLS / (dialect->cell_count + 1) + 1;
    struct gang_cell *cells =
        (void *)gang_buffer_reserve(&parse->scratch[1], most * dialect->cell_count * sizeof *cells);
    struct gang_cutter cutter;
    if (!cells || !gang_cutter_init(&cutter, &parse->scratch[0], dialect, parse->bytes, ends_file))
        return gang_fail_memory(&parse->error);

    struct gang_tile tile = {parse->bytes.data, valid_size(parse), cells};
    for (int more = 1; more;) {
        more = cut_tile(parse, &cutter, cells, most, &tile.rows);
        if (gang_csv(parse->dataset)->telling_cell != SIZE_MAX)
            tile.rows = drop_headers(parse->dataset, tile.data, cells, tile.rows);
        /* A bad value in the tile comes before the row that stopped the cutting. */
        if (gang_tile_convert(parse, tile) < 0 || more < 0)
            return -1;
    }
    parse->used = GANG_MIN(cutter.at, cutter.size);
    if (ends_file && parse->used < cutter.size)
        return fail_row(parse,
                        (struct gang_slice){cutter.data + parse->used, cutter.size - parse->used},
                        (struct gang_cut){GANG_CUT_UNFINISHED});
    return 0;
}

static int open_table(struct gang_dataset *dataset, const struct gang_data_options *options,
                      struct gang_error *error)
{
    return gang_notation_init(&gang_csv(dataset)->notation, options, error);
}

static void close_table(struct gang_dataset *dataset)
{
    struct gang_csv *csv = gang_csv(dataset);
    for (char **name = csv->header; name && *name; name++)
        free(*name);
    free(csv->header);
    free(csv->is_numeric);
    gang_notation_free(&csv->notation);
    gang_buffer_free(&csv->partitions.text);
    free(csv->partitions.values);
}

/* That line may be a header. */
static bool has_one_line(struct gang_prefix prefix)
{
    return prefix.is_whole && gang_lines_next(prefix.bytes, true) >= prefix.bytes.size;
}

static void get_findings(const struct gang_dataset *dataset, struct gang_findings *findings)
{
    const struct gang_csv *csv = gang_csv(dataset);
    findings->decimal = csv->notation.decimal;
    findings->escape = csv->dialect.escape;
    findings->skips_hollow_rows = csv->dialect.skips_hollow_rows;
}

const struct gang_format gang_csv_format = {
    .is_text = true,
    .too_long_hint = "; is a quote left open?",
    .state_size = sizeof(struct gang_csv),
    .open = open_table,
    .close = close_table,
    .may_lack_records = has_one_line,
    .learn = gang_layout_learn,
    .get_findings = get_findings,
    .find_start = gang_layout_find_start,
    .guess = gang_cells_guess,
    .parse = parse_table,
};
