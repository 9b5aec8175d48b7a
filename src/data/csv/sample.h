/* The first rows of a table, cut into cells, for the detection to look at. */
#pragma once

#include "data/csv/cells.h"

struct gang_csv_sample_row {
    size_t start, end; /* in the prefix; `end` is past the line break */
    size_t first_cell, count;
    bool is_garbled;
    bool ends_empty; /* as struct gang_cut has it */
};

/* It leaves out blank rows and comments. */
struct gang_csv_sample {
    const char *data;
    struct gang_dialect dialect;
    size_t count;
    size_t rest;          /* where the cutting stopped */
    bool has_open_quote;  /* which the file never closes, so the cutting stopped there */
    bool is_short;        /* the prefix ended first, and the file goes on */
    bool starts_in_doubt; /* a comment above its first row has the table's shape */
    size_t last_comment;  /* where the text of the last one above its first row starts; or 0 */
    struct gang_buffer rows, cells;
};

/* Cuts up to `most` rows, from `start`. If dialect->cell_count is 0, every line that starts as a
 * comment is one; else it is kept if it has that many cells and does not start as prose. */
int gang_csv_sample_cut(struct gang_csv_sample *sample, const struct gang_dialect *dialect,
                        struct gang_prefix prefix, size_t start, size_t most,
                        struct gang_error *error);

/* Leaves out the later rows that are copies of one, as the header's are in files that were joined.
 */
void gang_csv_sample_drop_copies(struct gang_csv_sample *sample, size_t row);

void gang_csv_sample_free(struct gang_csv_sample *sample);

#define GANG_AUTO_CSV_SAMPLE __attribute__((cleanup(gang_csv_sample_free)))

static inline const struct gang_csv_sample_row *
gang_csv_sample_row(const struct gang_csv_sample *sample, size_t row)
{
    return (const struct gang_csv_sample_row *)(const void *)sample->rows.data + row;
}

static inline struct gang_cell gang_csv_sample_cell(const struct gang_csv_sample *sample,
                                                    size_t row, size_t column)
{
    const struct gang_cell *cells = (const void *)sample->cells.data;
    return cells[gang_csv_sample_row(sample, row)->first_cell + column];
}

static inline bool gang_csv_sample_starts_quoted(const struct gang_csv_sample *sample, size_t row)
{
    return (uint8_t)sample->data[gang_csv_sample_row(sample, row)->start] == sample->dialect.quote;
}

/* Trimmed, with its quotes still doubled or escaped. */
struct gang_slice gang_csv_sample_text(const struct gang_csv_sample *sample, size_t row,
                                       size_t column);

/* Trimmed and unquoted, as a new string; or NULL. */
char *gang_csv_sample_string(const struct gang_csv_sample *sample, size_t row, size_t column);
