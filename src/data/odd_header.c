#include "data/odd_header.h"

#include "base/text.h"
#include "data/flaw.h"
#include "data/header.h"

static size_t count_texts(const struct gang_dataset *dataset, const struct gang_sheet *sheet)
{
    struct gang_census census = {0};
    for (size_t i = 0; i < gang_sheet_row(sheet, 0)->count; i++) {
        struct gang_cell cell = gang_sheet_cell(sheet, 0, i);
        gang_census_add(&census, &dataset->notation, sheet->data, &cell, 1, 1);
    }
    return census.texts;
}

static bool is_first_row_alone_short(const struct gang_sheet *sheet)
{
    size_t cells = sheet->dialect.cell_count;
    if (sheet->count < 2 || gang_sheet_row(sheet, 0)->count + 1 != cells ||
        gang_sheet_row(sheet, 0)->is_garbled || gang_sheet_row(sheet, 1)->count != cells)
        return false;
    for (size_t row = 2; row < sheet->count; row++)
        if (gang_sheet_row(sheet, row)->count + 1 == cells)
            return false;
    return true;
}

/* The short row could also be a title, or stand above cells that have the separator in them. */
static bool find_row_names(struct gang_dataset *dataset, const struct gang_data_options *options,
                           const struct gang_sheet *sheet)
{
    if (!is_first_row_alone_short(sheet))
        return false;
    size_t names = gang_sheet_row(sheet, 0)->count;
    bool is_told = options->header == GANG_YES;
    bool has_tabs = gang_text_is(sheet->dialect.separator, "\t");
    bool is_quoted = gang_sheet_starts_quoted(sheet, 0) && gang_sheet_starts_quoted(sheet, 1);
    struct gang_header_evidence next = gang_header_weigh(&dataset->notation, sheet, 1);
    if (next.telling_cell != SIZE_MAX)
        return false;
    if (names > 1 && (is_quoted || is_told))
        return true;
    if (next.verdict >= GANG_IS_LIKELY_HEADER)
        return false;
    if (is_quoted)
        return true;
    if (!is_told && (count_texts(dataset, sheet) < names || (names == 1 && !has_tabs)))
        return false;
    if (names == 1 || !has_tabs)
        gang_dataset_warn(
            dataset,
            "the first row, from \"%s\" on, has one cell fewer than the others, and is "
            "taken as a header with no name for the first column; if it is a title, "
            "give %s",
            gang_excerpt(gang_sheet_text(sheet, 0, 0)).text,
            gang_advise(dataset, "skip_lines", "1").text);
    return true;
}

/* Returns 1 if the last comment above the rows could name their columns. */
static int comment_has_names(const struct gang_dataset *dataset, struct gang_sample sample,
                             const struct gang_sheet *sheet, struct gang_error *error)
{
    const struct gang_dialect *dialect = &dataset->dialect;
    GANG_AUTO_SHEET struct gang_sheet comment = {0};
    if (!sheet->last_comment || dialect->comment_was_given || !sheet->count ||
        gang_sheet_row(sheet, 0)->count != dialect->cell_count)
        return 0;
    if (gang_sheet_cut(&comment, dialect, sample, sheet->last_comment, 1, error) < 0)
        return -1;
    if (!comment.count)
        return 0;
    const struct gang_sheet_row *row = gang_sheet_row(&comment, 0);
    return row->count == dialect->cell_count && !row->is_garbled &&
           row->end <= gang_sheet_row(sheet, 0)->start && count_texts(dataset, &comment);
}

int gang_odd_header_find(struct gang_dataset *dataset, const struct gang_data_options *options,
                         struct gang_sample sample, size_t start, struct gang_sheet *sheet,
                         struct gang_error *error)
{
    struct gang_dialect *dialect = &dataset->dialect;
    if (options->header == GANG_NO)
        return 0;
    if (find_row_names(dataset, options, sheet)) {
        dialect->has_row_names = true;
        return gang_sheet_cut(sheet, dialect, sample, start, SIZE_MAX, error) < 0 ? -1 : 1;
    }
    int has_names = comment_has_names(dataset, sample, sheet, error);
    if (has_names <= 0)
        return has_names;
    struct gang_header_evidence first = gang_header_weigh(&dataset->notation, sheet, 0);
    dataset->has_names_in_comment = first.verdict < GANG_IS_LIKELY_HEADER;
    if (options->header != GANG_YES)
        return 0;
    if (dataset->has_names_in_comment)
        return gang_sheet_cut(sheet, dialect, sample, sheet->last_comment, SIZE_MAX, error) < 0 ? -1
                                                                                                : 1;
    if (first.verdict == GANG_IS_LIKELY_HEADER && first.telling_cell == SIZE_MAX)
        gang_dataset_warn(dataset,
                          "the first row is taken as the header, though the comment above it could "
                          "be; give %s if the row is, or %s if it is data",
                          gang_advise(dataset, "comment", "#").text,
                          gang_advise(dataset, "header", "False").text);
    return 0;
}
