#include "data/csv/dialect.h"

#include "base/memory.h"
#include "base/text.h"
#include "data/csv/column_stats.h"
#include "data/plain_text.h"

#include <ctype.h>

enum {
    ROWS_STUDIED = 200,
    MOST_TITLE_ROWS = 16,
    ONE_MISFIT_IN = 10, /* at most, in a table under a title */
};

size_t gang_dialect_skip(struct gang_prefix prefix, size_t lines, char *named)
{
    struct gang_slice rest = prefix.bytes;
    size_t length = gang_lines_next(rest, prefix.is_whole);
    if (!lines && length <= sizeof "sep=;\r" && length >= sizeof "sep=;" &&
        strncasecmp(rest.data, "sep=", 4) == 0 && strchr("\r\n", rest.data[5])) {
        *named = rest.data[4];
        lines = 1;
    }
    for (; lines; lines--) {
        if ((length = gang_lines_next(rest, prefix.is_whole)) == SIZE_MAX)
            return prefix.is_whole ? prefix.bytes.size : SIZE_MAX;
        gang_slice_take(&rest, length);
    }
    return prefix.bytes.size - rest.size;
}

/* How well one dialect cuts the first rows. */
struct fit {
    struct gang_dialect dialect; /* its cell_count is what most rows have */
    size_t titles;               /* the rows of one cell at the top */
    size_t rows, misfits;        /* below those: the rows that have that many cells, and the rest */
    size_t numeric_columns;
    bool ends_in_numbers;         /* the last row has nothing else */
    bool is_aligned;              /* some cells have several spaces between them */
    bool has_row_names;           /* in quotes, below a quoted header that has no cell for them */
    bool has_only_decimal_commas; /* one in a cell at most, and that between digits */
};

static size_t count_fitting(const struct gang_csv_sample *sample, size_t first, size_t cells)
{
    size_t rows = 0;
    for (size_t i = first; i < sample->count; i++)
        rows += gang_csv_sample_row(sample, i)->count == cells &&
                !gang_csv_sample_row(sample, i)->is_garbled;
    return rows;
}

/* Whether the rows have one cell more than the header does, which is always empty. */
static bool has_trailing_separator(const struct gang_csv_sample *sample, size_t first, size_t cells)
{
    size_t short_rows = 0, long_rows = 0;
    for (size_t i = first; i < sample->count; i++) {
        const struct gang_csv_sample_row *row = gang_csv_sample_row(sample, i);
        if (row->count == cells + 1 && (!row->ends_empty || !short_rows))
            return false;
        long_rows += row->count == cells + 1;
        short_rows += row->count == cells;
    }
    return long_rows && long_rows >= short_rows;
}

static void find_shape(struct fit *fit, const struct gang_csv_sample *sample)
{
    size_t titles = 0, cells = sample->count > 0;
    while (titles < sample->count && gang_csv_sample_row(sample, titles)->count == 1)
        titles++;
    fit->titles = titles <= MOST_TITLE_ROWS && titles + 2 <= sample->count ? titles : 0;
    for (size_t i = fit->titles; i < sample->count; i++) {
        size_t rows = count_fitting(sample, fit->titles, gang_csv_sample_row(sample, i)->count);
        if (rows > fit->rows) {
            fit->rows = rows;
            cells = gang_csv_sample_row(sample, i)->count;
        }
    }
    for (size_t fewer = 0; fewer <= 1 && cells > fewer + 1; fewer++) {
        if (has_trailing_separator(sample, fit->titles, cells - fewer)) {
            cells -= fewer;
            fit->dialect.has_trailing_separator = true;
            fit->rows = count_fitting(sample, fit->titles, cells) +
                        count_fitting(sample, fit->titles, cells + 1);
            break;
        }
    }
    fit->dialect.cell_count = cells;
    fit->misfits = sample->count - fit->titles - fit->rows + sample->has_open_quote;
}

/* Spaces are part of a text as often as they separate cells, so it takes more to tell. */
static void study_values(struct fit *fit, struct gang_csv_sample *sample)
{
    const struct gang_notation plain = {0};
    size_t cells = sample->dialect.cell_count = fit->dialect.cell_count;
    fit->ends_in_numbers = true;
    for (size_t i = 0; i < cells; i++) {
        struct gang_column_stats all = gang_column_stats_take(&plain, sample, i, 1, sample->count);
        struct gang_column_stats last =
            gang_column_stats_take(&plain, sample, i, sample->count - 1, sample->count);
        fit->numeric_columns += gang_column_stats_numbers(&all) && !all.texts;
        fit->ends_in_numbers = fit->ends_in_numbers && gang_column_stats_numbers(&last) + last.nans;
    }
    for (size_t row = 0; row < sample->count && !fit->is_aligned; row++) {
        for (size_t i = 1; i < gang_csv_sample_row(sample, row)->count; i++) {
            const char *cell = sample->data + gang_csv_sample_cell(sample, row, i).begin;
            fit->is_aligned = fit->is_aligned || (cell[-1] == ' ' && cell[-2] == ' ');
        }
    }
    /* A header that leaves the first column without a name; see sheet.c. */
    const struct gang_csv_sample_row *top = gang_csv_sample_row(sample, 0);
    if (top->count + 1 != cells || fit->titles + fit->misfits != 1 || sample->count < 2)
        return;
    fit->has_row_names = !top->is_garbled && gang_csv_sample_starts_quoted(sample, 0) &&
                         gang_csv_sample_starts_quoted(sample, 1);
    if (fit->has_row_names || sample->data[top->start] == ' ')
        fit->titles = fit->misfits = 0;
}

static bool has_other_comma_than_decimal(struct gang_slice text)
{
    const char *comma = memchr(text.data, ',', text.size), *end = text.data + text.size;
    if (!comma)
        return false;
    return comma == text.data || comma + 1 == end || !isdigit((uint8_t)comma[-1]) ||
           !isdigit((uint8_t)comma[1]) || memchr(comma + 1, ',', (size_t)(end - comma - 1));
}

/* For when commas cut the rows as evenly as semicolons or bars do. */
static void study_commas(struct fit *fit, struct gang_csv_sample *sample)
{
    const struct gang_notation plain = {0};
    size_t first = GANG_MIN(fit->titles + 1, sample->count - 1);
    sample->dialect.cell_count = fit->dialect.cell_count;
    for (size_t i = 0; i < fit->dialect.cell_count; i++) {
        struct gang_column_stats all =
            gang_column_stats_take(&plain, sample, i, first, sample->count);
        fit->numeric_columns +=
            gang_column_stats_numbers(&all) && gang_column_stats_is_mostly_numeric(&all);
    }
    for (size_t row = first; row < sample->count; row++)
        for (size_t i = 0; i < gang_csv_sample_row(sample, row)->count; i++)
            if (has_other_comma_than_decimal(gang_csv_sample_text(sample, row, i)))
                return;
    fit->has_only_decimal_commas = true;
}

static int try_dialect(struct fit *fit, const struct gang_dialect *dialect,
                       struct gang_prefix prefix, size_t start, struct gang_error *error)
{
    GANG_AUTO_CSV_SAMPLE struct gang_csv_sample sample = {0};
    *fit = (struct fit){*dialect};
    if (gang_csv_sample_cut(&sample, dialect, prefix, start, ROWS_STUDIED, error) < 0)
        return -1;
    find_shape(fit, &sample);
    if (fit->dialect.cell_count > 1 && strchr(" \t", dialect->separator[0]))
        study_values(fit, &sample);
    else if (fit->dialect.cell_count > 1 && strchr(",;|", dialect->separator[0]))
        study_commas(fit, &sample);
    return 0;
}

static int try_separator(struct fit *fit, struct gang_dialect dialect, const char *separator,
                         bool tries_escape, struct gang_prefix prefix, size_t start,
                         struct gang_error *error)
{
    struct fit escaped;
    memcpy(dialect.separator, separator, strlen(separator) + 1);
    if (try_dialect(fit, &dialect, prefix, start, error) < 0)
        return -1;
    if (!tries_escape || !fit->misfits)
        return 0;
    dialect.escape = '\\';
    if (try_dialect(&escaped, &dialect, prefix, start, error) < 0)
        return -1;
    if (escaped.misfits < fit->misfits)
        *fit = escaped;
    return 0;
}

static bool is_flawless(const struct fit *fit)
{
    return !fit->titles && !fit->misfits;
}

static bool spaces_win(const struct fit *fit, const struct fit *best)
{
    bool has_columns = is_flawless(fit) && fit->is_aligned;
    if (best->dialect.cell_count > 1) /* aligned columns may have a tab among their spaces */
        return has_columns && best->dialect.separator[0] == '\t' &&
               fit->numeric_columns > best->numeric_columns;
    return fit->ends_in_numbers || fit->has_row_names ||
           (is_flawless(fit) && fit->numeric_columns > 1) ||
           (has_columns && (fit->numeric_columns || fit->rows > 2));
}

/* Whether `fit` is that of commas, and `best` that of semicolons or bars, and it is no better. */
static bool commas_tie(const struct fit *fit, const struct fit *best)
{
    return gang_text_is(fit->dialect.separator, ",") &&
           gang_text_is_among(best->dialect.separator, "; |") && fit->dialect.cell_count > 1 &&
           is_flawless(fit) == is_flawless(best) && fit->rows == best->rows;
}

static bool commas_win(const struct fit *commas, const struct fit *other)
{
    if (other->has_only_decimal_commas)
        return false;
    if (commas->numeric_columns != other->numeric_columns)
        return commas->numeric_columns > other->numeric_columns;
    return commas->dialect.cell_count > other->dialect.cell_count;
}

/* Whether the values leave no doubt of which of two separators is right. */
static bool wins_clearly(const struct fit *winner, const struct fit *loser)
{
    if (winner->numeric_columns)
        return !loser->numeric_columns ||
               (winner->has_only_decimal_commas && winner->dialect.separator[0] != ',');
    /* Bars also join the items of a list in one cell, and commas are common in any text. */
    return !loser->numeric_columns && loser->dialect.separator[0] != ';' &&
           winner->dialect.cell_count > loser->dialect.cell_count;
}

/* On a tie the earlier stands, since the later separators are likelier to be inside a cell. */
static bool wins(const struct fit *fit, const struct fit *best)
{
    const char *separator = fit->dialect.separator;
    if (fit->dialect.cell_count < 2)
        return false;
    if (gang_dialect_is_spaced(&fit->dialect))
        return spaces_win(fit, best);
    /* That is a column of text under its name, and no table under a title. */
    if (fit->titles && fit->misfits * ONE_MISFIT_IN > fit->rows && !gang_text_is(separator, ","))
        return false;
    if (best->dialect.cell_count < 2)
        return true;
    if (is_flawless(fit) != is_flawless(best))
        return is_flawless(fit);
    if (fit->rows != best->rows && !is_flawless(fit))
        return fit->rows > best->rows;
    if (commas_tie(fit, best))
        return commas_win(fit, best);
    /* Bars also join the items of a list in one cell. */
    return fit->dialect.cell_count > best->dialect.cell_count &&
           (gang_text_is(best->dialect.separator, "|") || gang_text_is(separator, "::"));
}

int gang_dialect_find(struct gang_dataset *dataset, bool may_find_escape, struct gang_prefix prefix,
                      size_t start, char *rival, struct gang_error *error)
{
    struct gang_csv *csv = gang_csv(dataset);
    static const char *const usual[] = {"\x01", "\t", ";", "|", ",", "::", " "};
    const struct gang_dialect given = csv->dialect;
    const struct gang_notation *notation = &csv->notation;
    const char escaped_quote[] = {'\\', (char)given.quote};
    bool tries_escape = may_find_escape && memmem(prefix.bytes.data, prefix.bytes.size,
                                                  escaped_quote, sizeof escaped_quote);
    const char *plainest = notation->decimal == ',' ? ";" : ",";
    struct fit best, fit;
    if (try_separator(&best, given, *given.separator ? given.separator : plainest, tries_escape,
                      prefix, start, error) < 0)
        return -1;
    if (!*given.separator) { /* unless one wins, the table has one column */
        best.dialect.cell_count = GANG_MIN(best.dialect.cell_count, 1);
        best.dialect.has_trailing_separator = false;
    }
    for (size_t i = 0; !*given.separator && i < GANG_COUNT(usual); i++) {
        if (usual[i][0] == notation->decimal || (usual[i][0] == ' ' && notation->thousands == ' '))
            continue;
        if (try_separator(&fit, given, usual[i], tries_escape, prefix, start, error) < 0)
            return -1;
        bool is_better = wins(&fit, &best);
        const struct fit *winner = is_better ? &fit : &best, *loser = is_better ? &best : &fit;
        if (commas_tie(&fit, &best) && !wins_clearly(winner, loser))
            *rival = loser->dialect.separator[0];
        else if (is_better)
            *rival = 0;
        if (is_better)
            best = fit;
    }
    csv->dialect = best.dialect;
    return 0;
}

void gang_dialect_study_quotes(struct gang_dataset *dataset, const struct gang_csv_sample *sample)
{
    struct gang_dialect *dialect = &gang_csv(dataset)->dialect;
    bool has_strays = false;
    for (size_t row = 0; row < sample->count && dialect->quote != GANG_NO_CHARACTER; row++) {
        for (size_t i = 0; i < gang_csv_sample_row(sample, row)->count; i++) {
            struct gang_cell cell = gang_csv_sample_cell(sample, row, i);
            struct gang_slice text = gang_cell_text(sample->data, cell);
            has_strays = has_strays || (!(cell.size & GANG_HAS_ESCAPES) &&
                                        memchr(text.data, dialect->quote, text.size));
            if (gang_lines_next(text, true) != SIZE_MAX)
                dataset->misleading_size = GANG_MAX(dataset->misleading_size, text.size);
        }
    }
    dialect->has_stray_quotes = has_strays && !dataset->misleading_size;
}
