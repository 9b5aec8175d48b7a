#include "data/csv/header.h"

#include "base/memory.h"
#include "data/csv/notation.h"
#include "data/number.h"

#include <ctype.h>
#include <math.h>

enum {
    ROWS_COMPARED = 1000,
    PATTERN_ROWS = 3,   /* that must share a cell's pattern */
    LEAST_CODE = 8,     /* the length of a hash or a UUID */
    LEAST_SERIES = 5,   /* of numbers, so that their order is not chance */
    CATEGORY_ROWS = 30, /* in which to look for categories */
    SENTENCE_ROWS = 20, /* in which to look for sentences */
};

/* The row in question, and those below it up to `end`. */
struct top {
    const struct gang_notation *notation;
    const struct gang_csv_sample *sample;
    size_t row, end, cells;
};

static bool fits(const struct top *top, size_t row)
{
    return row < top->end && gang_csv_sample_row(top->sample, row)->count == top->cells;
}

/* NaN if the cell holds no number, or there is no such row. */
static double number_at(const struct top *top, size_t row, size_t column)
{
    double number;
    if (!fits(top, row))
        return NAN;
    struct gang_slice text = gang_csv_sample_text(top->sample, row, column);
    char decimal = memchr(text.data, ',', text.size) ? ',' : '.';
    return gang_float_parse(text, false, decimal, &number) == GANG_NUMBER ? number : NAN;
}

static bool is_year(double number)
{
    const double first = 1900, last = 2100;
    return number >= first && number <= last && number == floor(number);
}

/* The numbers of one row, from left to right. */
struct series {
    size_t count;
    double first;
    bool counts_up, rises, falls, has_only_years;
};

static struct series series_of(const struct top *top, size_t row)
{
    struct series series = {0, NAN, true, true, true, true};
    double last = NAN;
    for (size_t i = 0; i < top->cells; i++) {
        double number = number_at(top, row, i);
        if (isnan(number))
            continue;
        if (series.count++) {
            series.counts_up = series.counts_up && number == last + 1;
            series.rises = series.rises && number > last;
            series.falls = series.falls && number < last;
        } else {
            series.first = number;
        }
        series.has_only_years = series.has_only_years && is_year(number);
        last = number;
    }
    return series;
}

/* Whether the first column counts up from `value`, in two rows or more from `row` on. */
static bool first_column_counts(const struct top *top, size_t row, double value)
{
    for (size_t i = row; i < GANG_MIN(top->end, row + PATTERN_ROWS); i++)
        if (number_at(top, i, 0) != value + (double)(i - row))
            return false;
    return row + 2 <= top->end;
}

/* How often a cell's text stands in its column, in the other rows before `end`. */
static size_t count_repeats(const struct top *top, size_t row, size_t column, size_t end)
{
    struct gang_slice text = gang_csv_sample_text(top->sample, row, column);
    size_t repeats = 0;
    for (size_t other = top->row; other < end; other++)
        repeats += other != row && fits(top, other) &&
                   gang_slice_equals(text, gang_csv_sample_text(top->sample, other, column));
    return repeats;
}

/* As "region" stands above a few regions, each of which comes again and again. */
static bool names_categories(const struct top *top, size_t column)
{
    if (top->end - top->row < CATEGORY_ROWS || count_repeats(top, top->row, column, top->end))
        return false;
    for (size_t row = top->row + 1; row < top->row + CATEGORY_ROWS; row++)
        if (fits(top, row) && !count_repeats(top, row, column, top->end))
            return false;
    return true;
}

/* The cells of the row in question, by what they are and what stands below them. */
struct tally {
    size_t texts, gaps, integers, numbers; /* `numbers` has the integers and the booleans too */
    size_t texts_above_numbers, numbers_above_numbers, numbers_above_texts;
    size_t integers_above_fractions, years_above_years;
    size_t telling_cell;
    bool names_categories;
};

static struct tally take_tally(const struct top *top)
{
    struct tally tally = {.telling_cell = SIZE_MAX};
    for (size_t i = 0; i < top->cells; i++) {
        struct gang_column_stats own =
            gang_column_stats_take(top->notation, top->sample, i, top->row, top->row + 1);
        struct gang_column_stats below =
            gang_column_stats_take(top->notation, top->sample, i, top->row + 1, top->end);
        bool is_above_numbers = gang_column_stats_is_mostly_numeric(&below);
        if (own.texts) {
            tally.texts++;
            if (is_above_numbers && !tally.texts_above_numbers++)
                tally.telling_cell = i;
            tally.names_categories = tally.names_categories || names_categories(top, i);
        } else if (own.missing || own.nans) {
            tally.gaps++;
        } else {
            tally.numbers++;
            tally.integers += own.integers;
            tally.numbers_above_numbers += is_above_numbers || !below.texts;
            tally.numbers_above_texts += below.texts && !gang_column_stats_numbers(&below);
            tally.integers_above_fractions += own.integers && is_above_numbers && !below.integers;
            tally.years_above_years +=
                is_year(number_at(top, top->row, i)) && is_year(number_at(top, top->row + 1, i));
        }
    }
    return tally;
}

/* pandas names the columns 0, 1, 2 and so on, unless it is told otherwise. Whatever stands below
 * such a row, pandas could have written it, so the row is never sure to be data. */
static enum gang_header_verdict weigh_positions(const struct top *top, const struct tally *tally,
                                                struct series next)
{
    size_t unlike = tally->integers_above_fractions + tally->numbers_above_texts;
    if (unlike == top->cells || (unlike && !first_column_counts(top, top->row, 0)))
        return GANG_IS_LIKELY_HEADER;
    if (next.count == top->cells && next.counts_up && next.first != 0 && !unlike)
        return GANG_IS_LIKELY_DATA;
    return top->cells > 2 ? GANG_IS_LIKELY_HEADER : GANG_IS_LIKELY_DATA;
}

/* For a row that has numbers above numbers, and no text above any. */
static enum gang_header_verdict weigh_numbers(const struct top *top, const struct tally *tally)
{
    struct series own = series_of(top, top->row), next = series_of(top, top->row + 1);
    bool are_integers = tally->integers == tally->numbers;
    bool are_positions = are_integers && !tally->texts && own.counts_up && own.first == 0;
    if (top->row + 1 == top->end)
        return GANG_IS_DATA;
    /* pandas leaves its index without a name. */
    if (tally->gaps == 1 && !gang_csv_sample_text(top->sample, top->row, 0).size &&
        (first_column_counts(top, top->row + 1, 0) || (are_positions && own.count > 1)))
        return GANG_IS_HEADER;
    if (are_positions && !tally->gaps)
        return weigh_positions(top, tally, next);

    bool is_ordered = own.rises || own.falls;
    bool is_unlike = tally->integers_above_fractions == tally->numbers;
    bool counts_alone = own.counts_up && !(next.counts_up && next.count == own.count);
    bool are_years = are_integers && own.has_only_years && is_ordered &&
                     (tally->years_above_years < own.count || (own.count > 1 && counts_alone));
    if (are_years)
        return own.count > 1 || is_unlike ? GANG_IS_LIKELY_HEADER : GANG_IS_LIKELY_DATA;
    if (are_integers && counts_alone && own.count > 2)
        return tally->texts ? GANG_IS_LIKELY_HEADER : GANG_IS_LIKELY_DATA;
    bool is_series = own.count >= LEAST_SERIES && is_ordered && !next.rises && !next.falls;
    if ((is_unlike && is_ordered) || is_series || tally->numbers_above_texts ||
        tally->names_categories)
        return GANG_IS_LIKELY_DATA;
    return GANG_IS_DATA;
}

static bool has_digit(struct gang_slice text)
{
    for (size_t i = 0; i < text.size; i++)
        if (isdigit((uint8_t)text.data[i]))
            return true;
    return false;
}

/* Whether two texts differ only in their runs of digits, or are codes of one length. */
static bool share_pattern(struct gang_slice one, struct gang_slice other)
{
    if (!has_digit(one) || !has_digit(other))
        return false;
    if (one.size >= LEAST_CODE && one.size == other.size)
        return true;
    while (one.size && other.size) {
        size_t digits = gang_count_digits(one), others = gang_count_digits(other);
        if (!(digits && others) && one.data[0] != other.data[0])
            return false;
        gang_slice_take(&one, GANG_MAX(digits, 1));
        gang_slice_take(&other, GANG_MAX(others, 1));
    }
    return !one.size && !other.size;
}

/* How far a cell looks like those below it, as a date does above dates. */
static enum gang_header_verdict weigh_pattern(const struct top *top, size_t column)
{
    struct gang_slice own = gang_csv_sample_text(top->sample, top->row, column);
    size_t rows = 0, alike = 0, with_figures = 0;
    for (size_t row = top->row + 1; row <= top->row + PATTERN_ROWS && fits(top, row); row++) {
        struct gang_slice below = gang_csv_sample_text(top->sample, row, column);
        rows += below.size > 0;
        alike += share_pattern(own, below);
        with_figures += gang_count_digits(below) > 0;
    }
    if (rows && alike == rows)
        return gang_count_digits(own) ? GANG_IS_DATA : GANG_IS_LIKELY_DATA;
    if (rows && with_figures == rows && gang_count_digits(own))
        return GANG_IS_LIKELY_DATA;
    return GANG_IS_HEADER_BY_CUSTOM;
}

/* A name seldom comes again as a value of its own column. But "word" may, in a list of words. */
static enum gang_header_verdict weigh_repeats(const struct top *top)
{
    size_t most = 0, repeated = 0;
    for (size_t i = 0; i < top->cells; i++) {
        if (gang_csv_sample_text(top->sample, top->row, i).size) {
            size_t repeats = count_repeats(top, top->row, i, top->end);
            most = GANG_MAX(most, repeats);
            repeated += repeats > 1;
        }
    }
    if (!most)
        return GANG_IS_HEADER_BY_CUSTOM;
    if (2 * most >= top->end - top->row || (repeated > 1 && repeated == top->cells))
        return GANG_IS_DATA;
    return most > 1 ? GANG_IS_LIKELY_DATA : GANG_IS_LIKELY_HEADER;
}

static bool ends_with(struct gang_slice text, const char *end)
{
    size_t size = strlen(end);
    return text.size > size && memcmp(text.data + text.size - size, end, size) == 0;
}

static bool is_question(struct gang_slice text)
{
    return ends_with(text, "?") || ends_with(text, "？") || ends_with(text, "؟");
}

static bool is_sentence(struct gang_slice text)
{
    static const char *const ends[] = {".", "!", "…", "。", "！", "।"};
    for (size_t i = 0; i < GANG_COUNT(ends); i++)
        if (ends_with(text, ends[i]))
            return true;
    return is_question(text);
}

static bool is_above_sentences(const struct top *top, size_t column)
{
    size_t rows = 0, sentences = 0;
    for (size_t row = top->row + 1; row <= top->row + SENTENCE_ROWS && fits(top, row); row++) {
        rows++;
        sentences += is_sentence(gang_csv_sample_text(top->sample, row, column));
    }
    return 2 * sentences > rows;
}

/* Sentences above sentences are no names. But a survey has its questions for names, and one name
 * may be cut short with a full stop. */
static enum gang_header_verdict weigh_sentences(const struct top *top)
{
    size_t sentences = 0, statements = 0;
    for (size_t i = 0; i < top->cells; i++) {
        struct gang_slice own = gang_csv_sample_text(top->sample, top->row, i);
        if (is_sentence(own) && is_above_sentences(top, i)) {
            sentences++;
            statements += !is_question(own);
        }
    }
    if (sentences == top->cells)
        return statements && sentences > 1 ? GANG_IS_DATA : GANG_IS_LIKELY_DATA;
    return statements > 1 ? GANG_IS_LIKELY_DATA : GANG_IS_HEADER_BY_CUSTOM;
}

/* For a row that has neither text nor numbers above numbers. */
static enum gang_header_verdict weigh_texts(const struct top *top, const struct tally *tally)
{
    struct series own = series_of(top, top->row);
    if (tally->gaps == top->cells)
        return GANG_IS_DATA;
    if (!tally->texts && own.counts_up && own.first == 0)
        return GANG_IS_HEADER_BY_CUSTOM;
    enum gang_header_verdict verdict = weigh_repeats(top), by_sentences = weigh_sentences(top);
    verdict = GANG_MIN(verdict, by_sentences);
    for (size_t i = 0; i < top->cells; i++) {
        enum gang_header_verdict by_pattern = weigh_pattern(top, i);
        verdict = GANG_MIN(verdict, by_pattern);
    }
    return verdict;
}

struct gang_header_evidence gang_header_weigh(const struct gang_notation *notation,
                                              const struct gang_csv_sample *sample, size_t row)
{
    const struct top top = {notation, sample, row, GANG_MIN(sample->count, row + ROWS_COMPARED),
                            sample->dialect.cell_count};
    struct tally tally = take_tally(&top);
    struct gang_header_evidence evidence = {GANG_IS_HEADER, tally.telling_cell};
    if (!tally.texts_above_numbers)
        evidence.verdict =
            (tally.numbers_above_numbers ? weigh_numbers : weigh_texts)(&top, &tally);
    else if (tally.numbers_above_numbers && weigh_numbers(&top, &tally) < GANG_IS_LIKELY_HEADER)
        evidence.verdict = GANG_IS_LIKELY_HEADER;
    return evidence;
}

static bool have_same_row(const struct gang_csv_sample *sample, const struct gang_csv_sample *other,
                          size_t row)
{
    if (row >= sample->count || row >= other->count ||
        gang_csv_sample_row(sample, row)->count != gang_csv_sample_row(other, row)->count)
        return false;
    for (size_t i = 0; i < gang_csv_sample_row(sample, row)->count; i++) {
        struct gang_slice one = gang_csv_sample_text(sample, row, i),
                          two = gang_csv_sample_text(other, row, i);
        if (one.size != two.size || strncasecmp(one.data, two.data, one.size) != 0)
            return false;
    }
    return true;
}

/* Then they are more likely two headers that differ, which is an error, than two rows of data. */
static bool share_a_name(const struct gang_csv_sample *sample, const struct gang_csv_sample *other,
                         size_t row)
{
    size_t count = GANG_MIN(gang_csv_sample_row(sample, row)->count, ROWS_COMPARED);
    for (size_t i = 0; i < count; i++) {
        struct gang_slice name = gang_csv_sample_text(sample, row, i);
        for (size_t j = 0; name.size && j < gang_csv_sample_row(other, row)->count; j++)
            if (gang_slice_equals(name, gang_csv_sample_text(other, row, j)))
                return true;
    }
    return false;
}

enum gang_header_verdict gang_header_compare(enum gang_header_verdict verdict,
                                             const struct gang_csv_sample *sample,
                                             const struct gang_csv_sample *other, size_t row)
{
    if (row >= other->count || gang_csv_sample_row(other, row)->count != sample->dialect.cell_count)
        return verdict;
    /* Many a series starts at 0, so it proves nothing that two do. */
    if (sample->dialect.cell_count == 1 && verdict == GANG_IS_LIKELY_DATA &&
        gang_slice_equals(gang_csv_sample_text(other, row, 0), gang_slice_of("0")))
        return verdict;
    if (have_same_row(sample, other, row)) /* unless one file is a copy of the other */
        return have_same_row(sample, other, row + 1) ? verdict : GANG_IS_HEADER;
    if (share_a_name(sample, other, row) || verdict == GANG_IS_LIKELY_HEADER)
        return verdict;
    return verdict == GANG_IS_HEADER_BY_CUSTOM ? GANG_IS_LIKELY_DATA : GANG_IS_DATA;
}
