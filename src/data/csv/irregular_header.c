#include "data/csv/irregular_header.h"

#include "base/text.h"
#include "data/csv/header.h"
#include "data/parse_error.h"

static size_t count_texts(const struct gang_dataset *dataset, const struct gang_csv_sample *sample)
{
    struct gang_column_stats stats = {0};
    for (size_t i = 0; i < gang_csv_sample_row(sample, 0)->count; i++) {
        struct gang_cell cell = gang_csv_sample_cell(sample, 0, i);
        gang_column_stats_add(&stats, &gang_csv(dataset)->notation, sample->data, &cell, 1, 1);
    }
    return stats.texts;
}

static bool is_first_row_alone_short(const struct gang_csv_sample *sample)
{
    size_t cells = sample->dialect.cell_count;
    if (sample->count < 2 || gang_csv_sample_row(sample, 0)->count + 1 != cells ||
        gang_csv_sample_row(sample, 0)->is_garbled ||
        gang_csv_sample_row(sample, 1)->count != cells)
        return false;
    for (size_t row = 2; row < sample->count; row++)
        if (gang_csv_sample_row(sample, row)->count + 1 == cells)
            return false;
    return true;
}

/* The short row could also be a title, or stand above cells that have the separator in them. */
static bool find_row_names(struct gang_dataset *dataset, const struct gang_data_options *options,
                           const struct gang_csv_sample *sample)
{
    if (!is_first_row_alone_short(sample))
        return false;
    size_t names = gang_csv_sample_row(sample, 0)->count;
    bool is_told = options->header == GANG_YES;
    bool has_tabs = gang_text_is(sample->dialect.separator, "\t");
    bool is_quoted =
        gang_csv_sample_starts_quoted(sample, 0) && gang_csv_sample_starts_quoted(sample, 1);
    struct gang_header_evidence next = gang_header_weigh(&gang_csv(dataset)->notation, sample, 1);
    if (next.telling_cell != SIZE_MAX)
        return false;
    if (names > 1 && (is_quoted || is_told))
        return true;
    if (next.verdict >= GANG_IS_LIKELY_HEADER)
        return false;
    if (is_quoted)
        return true;
    if (!is_told && (count_texts(dataset, sample) < names || (names == 1 && !has_tabs)))
        return false;
    if (names == 1 || !has_tabs)
        gang_dataset_warn(
            dataset,
            "the first row, from \"%s\" on, has one cell fewer than the others, and is "
            "taken as a header with no name for the first column; if it is a title, "
            "give %s",
            gang_excerpt(gang_csv_sample_text(sample, 0, 0)).text,
            gang_advise(dataset, "skip_lines", "1").text);
    return true;
}

/* Returns 1 if the last comment above the rows could name their columns. */
static int comment_has_names(const struct gang_dataset *dataset, struct gang_prefix prefix,
                             const struct gang_csv_sample *sample, struct gang_error *error)
{
    const struct gang_dialect *dialect = &gang_csv(dataset)->dialect;
    GANG_AUTO_CSV_SAMPLE struct gang_csv_sample comment = {0};
    if (!sample->last_comment || dialect->comment_was_given || !sample->count ||
        gang_csv_sample_row(sample, 0)->count != dialect->cell_count)
        return 0;
    if (gang_csv_sample_cut(&comment, dialect, prefix, sample->last_comment, 1, error) < 0)
        return -1;
    if (!comment.count)
        return 0;
    const struct gang_csv_sample_row *row = gang_csv_sample_row(&comment, 0);
    return row->count == dialect->cell_count && !row->is_garbled &&
           row->end <= gang_csv_sample_row(sample, 0)->start && count_texts(dataset, &comment);
}

int gang_odd_header_find(struct gang_dataset *dataset, const struct gang_data_options *options,
                         struct gang_prefix prefix, size_t start, struct gang_csv_sample *sample,
                         struct gang_error *error)
{
    struct gang_csv *csv = gang_csv(dataset);
    struct gang_dialect *dialect = &csv->dialect;
    if (options->header == GANG_NO)
        return 0;
    if (find_row_names(dataset, options, sample)) {
        dialect->has_row_names = true;
        return gang_csv_sample_cut(sample, dialect, prefix, start, SIZE_MAX, error) < 0 ? -1 : 1;
    }
    int has_names = comment_has_names(dataset, prefix, sample, error);
    if (has_names <= 0)
        return has_names;
    struct gang_header_evidence first = gang_header_weigh(&csv->notation, sample, 0);
    csv->has_names_in_comment = first.verdict < GANG_IS_LIKELY_HEADER;
    if (options->header != GANG_YES)
        return 0;
    if (csv->has_names_in_comment)
        return gang_csv_sample_cut(sample, dialect, prefix, sample->last_comment, SIZE_MAX, error) <
                       0
                   ? -1
                   : 1;
    if (first.verdict == GANG_IS_LIKELY_HEADER && first.telling_cell == SIZE_MAX)
        gang_dataset_warn(dataset,
                          "the first row is taken as the header, though the comment above it could "
                          "be; give %s if the row is, or %s if it is data",
                          gang_advise(dataset, "comment", "#").text,
                          gang_advise(dataset, "header", "False").text);
    return 0;
}
