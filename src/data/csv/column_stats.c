#include "data/csv/column_stats.h"

#include "data/csv/notation.h"
#include "data/number.h"
#include "data/parse_error.h"

#include <math.h>

enum {
    SHORT_INTEGER = 15,  /* in characters; every type that is detected holds one */
    ONE_BAD_IN = 10,     /* at most, in a column that is mostly numeric */
    ENOUGH_TEXTS = 1000, /* after which a column's cells need no closer look */
};

static size_t count_among(struct gang_slice text, const char *characters)
{
    size_t count = 0;
    for (size_t i = 0; i < text.size; i++)
        count += text.data[i] && strchr(characters, text.data[i]);
    return count;
}

static bool is_dressed(struct gang_slice text)
{
    size_t digits = count_among(text, "0123456789");
    bool is_date_or_address = count_among(text, ".") > 1 && !count_among(text, ",");
    return digits && !is_date_or_address && count_among(text, ",.'%$") &&
           digits + count_among(text, ",.' %$") + (text.data[0] == '-') == text.size;
}

static void count_integer(struct gang_column_stats *stats, struct gang_slice text)
{
    uint64_t unused;
    stats->integers++;
    stats->negative += text.data[0] == '-';
    stats->padded += gang_cell_is_padded(text);
    stats->long_integers += gang_cell_is_long_integer(text, '.');
    if (gang_number_parse(text, GANG_COLUMN_INT64, '.', &unused) == GANG_NUMBER)
        return;
    if (gang_number_parse(text, GANG_COLUMN_UINT64, '.', &unused) == GANG_NUMBER)
        stats->past_int64++;
    else
        stats->huge++;
}

static bool are_digits(struct gang_slice text)
{
    uint64_t bad = 0;
    for (; text.size >= 8; gang_slice_take(&text, 8))
        gang_eight_digits(text.data + 8, UINT64_MAX, &bad);
    return !bad && gang_count_digits(text) == text.size;
}

/* Returns whether the text is a number, and if so counts it. */
static bool count_number(struct gang_column_stats *stats, struct gang_slice text, int decimal)
{
    struct gang_slice rest = text;
    gang_slice_take(&rest, rest.size && (rest.data[0] == '-' || rest.data[0] == '+'));
    struct gang_slice whole = gang_slice_take(&rest, gang_count_digits(rest));
    if (!rest.size) {
        if (whole.size)
            count_integer(stats, text);
        return whole.size;
    }
    char mark = rest.data[0];
    bool is_marked = mark == '.' || mark == ',';
    if (is_marked && decimal && mark != decimal)
        return false;
    gang_slice_take(&rest, 1);
    /* Most floats need not be worked out to be known as floats. */
    bool is_plain = is_marked && whole.size <= SHORT_INTEGER && rest.size && are_digits(rest);
    double value = 0;
    if (!is_plain &&
        gang_float_parse(text, false, (char)(is_marked ? mark : '.'), &value) != GANG_NUMBER)
        return false;
    if (!is_marked) {
        if (isnan(value))
            stats->nans++;
        else
            stats->unmarked_floats++;
        return true;
    }
    struct gang_marked_numbers *marked = mark == '.' ? &stats->points : &stats->commas;
    if (!marked->count++)
        marked->example = gang_excerpt(text);
    bool may_mark_thousands =
        whole.size && whole.size <= 3 && whole.data[0] != '0' && rest.size == 3 && is_plain;
    marked->sure += !may_mark_thousands;
    stats->long_integers += whole.size > SHORT_INTEGER && gang_cell_is_long_integer(text, mark);
    return true;
}

static void count_cell(struct gang_column_stats *stats, const struct gang_notation *notation,
                       struct gang_slice text)
{
    struct gang_label room;
    uint8_t unused;
    if (notation->missing_count && gang_notation_names_missing(notation, text)) {
        stats->missing++;
        return;
    }
    if (count_number(stats, gang_notation_ungroup(notation, text, &room), notation->decimal))
        return;
    if (!gang_count_digits(text) &&
        gang_number_parse(text, GANG_COLUMN_BOOL, '\0', &unused) == GANG_NUMBER) {
        stats->booleans++;
    } else if (gang_cell_is_missing(text)) {
        stats->missing++;
    } else {
        if (!stats->texts++)
            stats->example = gang_excerpt(text);
        stats->dressed += is_dressed(text);
    }
}

void gang_column_stats_add(struct gang_column_stats *stats, const struct gang_notation *notation,
                           const char *data, const struct gang_cell *cells, size_t stride,
                           size_t count)
{
    bool is_text = stats->texts > ENOUGH_TEXTS &&
                   stats->texts > gang_column_stats_numbers(stats) + stats->booleans;
    for (size_t row = 0; row < count; row++) {
        struct gang_slice text = gang_cell_text(data, cells[row * stride]);
        int64_t value;
        if (is_text) {
            stats->texts += text.size > 0;
            stats->missing += !text.size;
        } else if (text.size <= SHORT_INTEGER && !notation->has_missing_numbers &&
                   gang_integer_parse_quickly(text, &value)) {
            stats->integers++;
            stats->negative += value < 0;
        } else {
            count_cell(stats, notation, gang_cell_trim(text));
        }
    }
}

struct gang_column_stats gang_column_stats_take(const struct gang_notation *notation,
                                                const struct gang_csv_sample *sample, size_t column,
                                                size_t first, size_t end)
{
    struct gang_column_stats stats = {0};
    for (size_t row = first; row < end; row++)
        if (gang_csv_sample_row(sample, row)->count == sample->dialect.cell_count)
            count_cell(&stats, notation, gang_csv_sample_text(sample, row, column));
    return stats;
}

static void merge_marked(struct gang_marked_numbers *marked, const struct gang_marked_numbers *more)
{
    if (!marked->count)
        marked->example = more->example;
    marked->count += more->count;
    marked->sure += more->sure;
}

void gang_column_stats_merge(struct gang_column_stats *stats, const struct gang_column_stats *more)
{
    if (!stats->texts)
        stats->example = more->example;
    stats->missing += more->missing;
    stats->nans += more->nans;
    stats->integers += more->integers;
    stats->booleans += more->booleans;
    stats->texts += more->texts;
    stats->unmarked_floats += more->unmarked_floats;
    merge_marked(&stats->points, &more->points);
    merge_marked(&stats->commas, &more->commas);
    stats->negative += more->negative;
    stats->padded += more->padded;
    stats->past_int64 += more->past_int64;
    stats->huge += more->huge;
    stats->long_integers += more->long_integers;
    stats->dressed += more->dressed;
}

void gang_column_stats_settle(struct gang_column_stats *stats, int decimal)
{
    struct gang_marked_numbers *other = decimal == '.' ? &stats->commas : &stats->points;
    if (!stats->texts)
        stats->example = other->example;
    stats->texts += other->count;
    stats->dressed += other->count;
    *other = (struct gang_marked_numbers){0};
}

bool gang_column_stats_is_mostly_numeric(const struct gang_column_stats *stats)
{
    size_t numbers = gang_column_stats_numbers(stats) + stats->nans;
    size_t good = numbers > stats->booleans ? numbers : stats->booleans;
    size_t all = numbers + stats->booleans + stats->texts;
    /* In a short table, one bad value is already more than its share. */
    return good > all - good && (all - good <= 1 || (all - good) * ONE_BAD_IN <= all);
}
