/* What the CSV format keeps in a dataset. */
#pragma once

#include "data/dataset.h"

/* A way to write that a cell has no value, as the user gave it. */
struct gang_missing_word {
    struct gang_slice text;
    double number; /* what it equals, or NaN if it is no number */
};

/* How a table writes its values. */
struct gang_notation {
    int decimal;   /* 0 until it is known; then either mark is taken */
    int thousands; /* or 0 */
    struct gang_missing_word *missing;
    size_t missing_count;
    bool has_missing_numbers; /* such as -999 */
};

/* How a table is cut into cells. A character that is not in use is GANG_NO_CHARACTER. */
struct gang_dialect {
    char separator[GANG_LONGEST_SEPARATOR + 1]; /* " " stands for any run of spaces and tabs */
    int quote, escape, comment;
    /* Unless it was given, a line that starts with the comment mark and has the table's shape is a
     * row, as "#N/A,2" is. But one that starts as prose does is no row of numbers. */
    bool comment_was_given, starts_with_numbers;
    bool skips_hollow_rows;
    bool has_stray_quotes;       /* inside unquoted cells, and no quoted line breaks */
    bool has_trailing_separator; /* so a row may have one more cell, if that is empty */
    bool has_row_names;          /* for which the header has no cell, as R writes them */
    size_t cell_count;
};

/* The columns that a table has in the names of its folders; see partitions.h. */
struct gang_partitions {
    size_t count;
    struct gang_buffer text;  /* of all the values, after a margin */
    struct gang_cell *values; /* `count` for each file */
};

struct gang_csv {
    struct gang_dialect dialect;
    struct gang_notation notation;
    struct gang_partitions partitions;
    size_t skip_lines;
    char **header;    /* as the first file has it, or NULL */
    bool *is_numeric; /* for each cell, by the first file's look */
    enum gang_choice header_choice;
    bool has_names_in_comment; /* the last above the rows; it is the header if there is one */
    size_t telling_cell; /* one that is a number in a row and text in the header, or SIZE_MAX */
};

static inline struct gang_csv *gang_csv(const struct gang_dataset *dataset)
{
    return (void *)dataset->format_state;
}
