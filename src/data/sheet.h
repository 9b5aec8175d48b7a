/* The first rows of a table, cut into cells, for the detection to look at. */
#pragma once

#include "data/cells.h"

struct gang_sheet_row {
    size_t start, end; /* in the sample; `end` is past the line break */
    size_t first_cell, count;
    bool is_garbled;
    bool ends_empty; /* as struct gang_cut has it */
};

/* It leaves out blank rows and comments. */
struct gang_sheet {
    const char *data;
    struct gang_dialect dialect;
    size_t count;
    size_t rest;          /* where the cutting stopped */
    bool has_open_quote;  /* which the file never closes, so the cutting stopped there */
    bool is_short;        /* the sample ended first, and the file goes on */
    bool starts_in_doubt; /* a comment above its first row has the table's shape */
    size_t last_comment;  /* where the text of the last one above its first row starts; or 0 */
    struct gang_buffer rows, cells;
};

/* Cuts up to `most` rows, from `start`. If dialect->cell_count is 0, every line that starts as a
 * comment is one; else it is kept if it has that many cells and does not start as prose. */
int gang_sheet_cut(struct gang_sheet *sheet, const struct gang_dialect *dialect,
                   struct gang_sample sample, size_t start, size_t most, struct gang_error *error);

/* Leaves out the later rows that are copies of one, as the header's are in files that were joined.
 */
void gang_sheet_drop_copies(struct gang_sheet *sheet, size_t row);

void gang_sheet_free(struct gang_sheet *sheet);

#define GANG_AUTO_SHEET __attribute__((cleanup(gang_sheet_free)))

static inline const struct gang_sheet_row *gang_sheet_row(const struct gang_sheet *sheet,
                                                          size_t row)
{
    return (const struct gang_sheet_row *)(const void *)sheet->rows.data + row;
}

static inline struct gang_cell gang_sheet_cell(const struct gang_sheet *sheet, size_t row,
                                               size_t column)
{
    const struct gang_cell *cells = (const void *)sheet->cells.data;
    return cells[gang_sheet_row(sheet, row)->first_cell + column];
}

static inline bool gang_sheet_starts_quoted(const struct gang_sheet *sheet, size_t row)
{
    return (uint8_t)sheet->data[gang_sheet_row(sheet, row)->start] == sheet->dialect.quote;
}

/* Trimmed, with its quotes still doubled or escaped. */
struct gang_slice gang_sheet_text(const struct gang_sheet *sheet, size_t row, size_t column);

/* Trimmed and unquoted, as a new string; or NULL. */
char *gang_sheet_string(const struct gang_sheet *sheet, size_t row, size_t column);
