#include "data/csv/convert.h"

#include "data/csv/integers.h"
#include "data/csv/notation.h"
#include "data/csv/partitions.h"
#include "data/csv/types.h"
#include "data/number.h"
#include "data/parse_error.h"

#include <math.h>

/* One column of a tile. */
struct strip {
    struct gang_parse *parse;
    const struct gang_column *column;
    const struct gang_column_extra *extra;
    const struct gang_notation *notation;
    struct gang_lane *lane;
    const char *data;
    const struct gang_cell *cells;
    size_t stride, rows; /* a folder's value is one cell for all rows, so its stride is 0 */
    size_t start;        /* of the tile's first row, in the bytes that are parsed */
};

static size_t place_of(const struct strip *strip, struct gang_cell cell)
{
    return strip->stride ? cell.begin : strip->start;
}

static const char *basis_of(const struct strip *strip)
{
    return strip->extra->type_was_detected ? ", as samples of the input were" : "";
}

/* The type that holds both this cell and the column's others, as Python text. */
static const char *wider_type(const struct strip *strip, bool is_held_by_float)
{
    bool has_numbers = strip->column->type != GANG_COLUMN_BOOL;
    if (is_held_by_float && has_numbers && !strip->extra->has_long_integers)
        return "\"float64\"";
    return "\"str\"";
}

static int fail_missing(const struct strip *strip, struct gang_cell cell)
{
    const struct gang_column *column = strip->column;
    strip->parse->may_not_skip = strip->extra->type_was_detected;
    return gang_parse_fail(strip->parse, place_of(strip, cell),
                           "the column \"%s\" has no value, and is %s%s; give %s, or %s",
                           column->name, gang_column_facts[column->type].name, basis_of(strip),
                           gang_advise_column("types", column->name, wider_type(strip, true)).text,
                           gang_advise_column("fill", column->name, "0").text);
}

/* For a number that a detected type would change. */
static int fail_change(const struct strip *strip, struct gang_cell cell, struct gang_slice text)
{
    const struct gang_column *column = strip->column;
    strip->parse->may_not_skip = true;
    return gang_parse_fail(
        strip->parse, place_of(strip, cell),
        "the column \"%s\" is %s%s, which would not keep \"%s\" as it is; give %s", column->name,
        gang_column_facts[column->type].name, basis_of(strip), gang_excerpt(text).text,
        gang_advise_column("types", column->name, "\"str\"").text);
}

static int fail_value(const struct strip *strip, struct gang_cell cell, struct gang_slice text,
                      enum gang_number_result result)
{
    const struct gang_column *column = strip->column;
    char decimal = (char)strip->notation->decimal;
    char other = decimal == '.' ? ',' : '.';
    bool is_float = gang_float_parse(text, false, decimal, &(double){0}) == GANG_NUMBER;
    bool has_other_mark =
        !is_float && gang_float_parse(text, false, other, &(double){0}) == GANG_NUMBER;
    struct gang_column_advice retype = gang_advise_column(
        "types", column->name,
        wider_type(strip, is_float && !gang_cell_is_long_integer(text, decimal)));
    if (has_other_mark)
        return gang_parse_fail(strip->parse, place_of(strip, cell),
                               "the column \"%s\" has \"%s\", but the decimal mark is \"%c\"; give "
                               "decimal=\"%c\" and %s if it is not, or else %s",
                               column->name, gang_excerpt(text).text, decimal, other,
                               gang_advise_column("types", column->name, "\"float64\"").text,
                               retype.text);
    strip->parse->may_not_skip =
        is_float && strip->extra->type_was_detected && column->type != GANG_COLUMN_BOOL;
    return gang_parse_fail(strip->parse, place_of(strip, cell),
                           "the column \"%s\" has \"%s\", which %s %s%s; give %s%s", column->name,
                           gang_excerpt(text).text,
                           result == GANG_OUT_OF_RANGE ? "overflows" : "is not",
                           gang_column_facts[column->type].name, basis_of(strip), retype.text,
                           strip->parse->may_not_skip ? "" : ", or skip_bad_rows=True");
}

static int convert_missing(const struct strip *strip, struct gang_cell cell, void *out)
{
    if (strip->column->fill)
        memcpy(out, &strip->extra->fill, strip->lane->size);
    else if (strip->column->type == GANG_COLUMN_FLOAT32)
        *(float *)out = NAN;
    else if (strip->column->type == GANG_COLUMN_FLOAT64)
        *(double *)out = NAN;
    else
        return fail_missing(strip, cell);
    return 0;
}

/* Whether a type that was detected, and not asked for, would lose something of a number. */
static bool would_change(const struct strip *strip, struct gang_slice text)
{
    if (!strip->extra->type_was_detected)
        return false;
    return gang_cell_is_padded(text) ||
           (gang_column_is_float(strip->column->type) &&
            gang_cell_is_long_integer(text, (char)strip->notation->decimal));
}

/* For whatever the quick loops below do not take. */
static int convert_with_care(const struct strip *strip, struct gang_cell cell, void *out)
{
    const struct gang_notation *notation = strip->notation;
    enum gang_column_type type = strip->column->type;
    struct gang_slice written = gang_cell_trim(gang_cell_text(strip->data, cell));
    if (notation->missing_count && gang_notation_names_missing(notation, written))
        return convert_missing(strip, cell, out);
    struct gang_label room;
    struct gang_slice text = gang_notation_ungroup(notation, written, &room);
    enum gang_number_result result = gang_number_parse(text, type, (char)notation->decimal, out);
    if (type == GANG_COLUMN_BOOL && strip->extra->type_was_detected && gang_count_digits(text))
        result = GANG_NOT_A_NUMBER;
    if (result == GANG_NUMBER)
        return would_change(strip, text) ? fail_change(strip, cell, written) : 0;
    double value;
    if (gang_cell_is_missing(text) ||
        (gang_float_parse(text, false, '.', &value) == GANG_NUMBER && isnan(value)))
        return convert_missing(strip, cell, out);
    return fail_value(strip, cell, text, result);
}

static int convert_all_with_care(const struct strip *strip, char *out)
{
    for (size_t row = 0; row < strip->rows; row++, out += strip->lane->size)
        if (convert_with_care(strip, strip->cells[row * strip->stride], out) < 0)
            return -1;
    return 0;
}

static int convert_int64(const struct strip *strip, int64_t *out)
{
    for (size_t row = 0;; row++) {
        row += gang_integers_parse(strip->data, strip->cells + row * strip->stride, strip->stride,
                                   strip->rows - row, out + row);
        if (row == strip->rows)
            return 0;
        if (convert_with_care(strip, strip->cells[row * strip->stride], out + row) < 0)
            return -1;
    }
}

/* Each call has a constant `size`. */
__attribute__((always_inline)) static inline int convert_integers(const struct strip *strip,
                                                                  char *out, size_t size)
{
    const struct gang_column_facts *facts = &gang_column_facts[strip->column->type];
    const int64_t least = facts->least;
    const int64_t most = facts->most > INT64_MAX ? INT64_MAX : (int64_t)facts->most;
    const char *data = strip->data;
    const size_t stride = strip->stride;
    const struct gang_cell *cell = strip->cells;
    for (const char *end = out + strip->rows * size; out < end; out += size, cell += stride) {
        int64_t value;
        if (gang_integer_parse_quickly((struct gang_slice){data + cell->begin, cell->size},
                                       &value) &&
            value >= least && value <= most)
            gang_integer_store(out, size, (uint64_t)value);
        else if (convert_with_care(strip, *cell, out) < 0)
            return -1;
    }
    return 0;
}

static int convert_floats(const struct strip *strip, char *out)
{
    const double exact = 0x1p53; /* a float64 holds every integer below this */
    char decimal = (char)strip->notation->decimal;
    size_t size = strip->lane->size;
    bool is_detected = strip->extra->type_was_detected;
    for (size_t row = 0; row < strip->rows; row++, out += size) {
        struct gang_cell cell = strip->cells[row * strip->stride];
        struct gang_slice text = gang_cell_text(strip->data, cell);
        bool is_plain = gang_float_parse(text, size == sizeof(float), decimal, out) == GANG_NUMBER;
        if (is_plain && is_detected) /* so it is a float64 */
            is_plain = !gang_cell_is_padded(text) && fabs(*(double *)(void *)out) < exact;
        if (!is_plain && convert_with_care(strip, cell, out) < 0)
            return -1;
    }
    return 0;
}

static int convert_strings(const struct strip *strip, size_t valid)
{
    struct gang_lane *lane = strip->lane;
    bool is_checked = strip->column->type == GANG_COLUMN_TEXT;
    for (size_t row = 0; row < strip->rows; row++) {
        struct gang_cell cell = strip->cells[row * strip->stride];
        struct gang_slice text = gang_cell_text(strip->data, cell);
        size_t good = is_checked && cell.begin + text.size > valid
                          ? gang_scan_utf8(text.data, text.size)
                          : text.size;
        if (good < text.size)
            return gang_parse_fail_encoding(
                strip->parse, place_of(strip, cell) + (strip->stride ? good : 0), text.data[good]);
        if (strip->notation->missing_count &&
            gang_notation_names_missing(strip->notation, gang_cell_trim(text)))
            text.size = 0;
        if (text.size && cell.size & GANG_HAS_ESCAPES) {
            char *room = gang_buffer_reserve(&lane->data, text.size);
            lane->data.size +=
                room ? gang_cell_unescape(room, text, &gang_csv(strip->parse->dataset)->dialect)
                     : 0;
            gang_lane_add_index(&lane->offsets, lane->data.size);
        } else {
            bool is_filled = !text.size && strip->column->fill;
            gang_lane_add_string(lane, is_filled ? gang_slice_of(strip->column->fill) : text);
        }
    }
    return 0;
}

static int convert_numbers(const struct strip *strip)
{
    char *out = gang_lane_extend(&strip->lane->data, strip->rows * strip->lane->size);
    if (!out)
        return gang_fail_memory(&strip->parse->error);
    if (strip->notation->has_missing_numbers ||
        (strip->extra->type_was_detected && strip->column->type == GANG_COLUMN_BOOL))
        return convert_all_with_care(strip, out);
    if (gang_column_is_float(strip->column->type))
        return convert_floats(strip, out);
    if (strip->column->type == GANG_COLUMN_INT64)
        return convert_int64(strip, (void *)out);
    switch (strip->lane->size) {
    case 8:
        return convert_integers(strip, out, 8);
    case 4:
        return convert_integers(strip, out, 4);
    case 2:
        return convert_integers(strip, out, 2);
    default:
        return convert_integers(strip, out, 1);
    }
}

static int convert_column(struct gang_parse *parse, struct gang_tile tile, size_t number)
{
    const struct gang_dataset *dataset = parse->dataset;
    const struct gang_csv *csv = gang_csv(dataset);
    const struct gang_column *column = &dataset->columns[number];
    struct gang_notation of_folders;
    struct strip strip = {.parse = parse,
                          .column = column,
                          .extra = &dataset->extras[number],
                          .notation = &csv->notation,
                          .lane = &parse->rows->lanes[number],
                          .data = tile.data,
                          .stride = csv->dialect.cell_count,
                          .rows = tile.rows,
                          .start = tile.cells[0].begin};
    if (column->position < strip.stride) {
        strip.cells = tile.cells + column->position;
    } else {
        const struct gang_partitions *partitions = &csv->partitions;
        of_folders = gang_partitions_notation(dataset);
        strip.notation = &of_folders;
        strip.data = partitions->text.data;
        strip.cells =
            partitions->values + parse->file * partitions->count + column->position - strip.stride;
        strip.stride = tile.valid = 0;
    }
    return strip.lane->size ? convert_numbers(&strip) : convert_strings(&strip, tile.valid);
}

static int convert_all_or_none(struct gang_parse *parse, struct gang_tile tile)
{
    parse->may_not_skip = false;
    for (size_t i = 0; i < parse->dataset->column_count; i++) {
        if (convert_column(parse, tile, i) < 0) {
            gang_rows_truncate(parse->rows, parse->rows->count);
            return -1;
        }
    }
    parse->rows->count += tile.rows;
    parse->tally.records += tile.rows;
    return 0;
}

int gang_tile_convert(struct gang_parse *parse, struct gang_tile tile)
{
    const struct gang_dataset *dataset = parse->dataset;
    const struct gang_csv *csv = gang_csv(dataset);
    const size_t cell_count = csv->dialect.cell_count;
    struct gang_column_stats *stats = parse->stats;
    for (size_t i = 0; stats && i < cell_count; i++)
        gang_column_stats_add(&stats[i], &csv->notation, tile.data, tile.cells + i, cell_count,
                              tile.rows);
    if (!parse->rows) {
        parse->tally.records += tile.rows;
        return 0;
    }
    if (!tile.rows || convert_all_or_none(parse, tile) == 0)
        return 0;
    /* Row by row, the first that is bad is found, and the good ones are kept. */
    for (size_t row = 0; row < tile.rows; row++) {
        const struct gang_cell *cells = tile.cells + row * cell_count;
        if (convert_all_or_none(parse, (struct gang_tile){tile.data, tile.valid, cells, 1}) == 0)
            continue;
        if (!dataset->skips_bad_rows || parse->may_not_skip || parse->error.code != GANG_ERROR_DATA)
            return -1;
        parse->tally.bad_rows++;
    }
    return 0;
}
