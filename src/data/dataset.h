/* A dataset from the inside, and what a format provides. */
#pragma once

#include "base/units.h"
#include "data/rows.h"
#include "fs/fs.h"

enum {
    GANG_LARGEST_RECORD_LIMIT = 1 << 30, /* so that a cell's offset fits in 31 bits */
    GANG_LONGEST_SEPARATOR = 8,
};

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

/* What an earlier opening of the same files found by reading through them. */
struct gang_findings {
    int decimal, escape;
    bool skips_hollow_rows;
    const struct gang_column *columns; /* their types */
    const bool *have_long_integers;    /* for each of those */
    size_t column_count;
};

/* What the product's own callers say, beside the public options. */
struct gang_purpose {
    bool only_counts;   /* so what concerns only the values is not mentioned */
    bool advises_flags; /* a message names the command's flags, and not Python's options */
    const struct gang_findings *findings; /* or NULL; borrowed while the dataset is opened */
};

/* What has to be read from a file's start before any of its records. */
struct gang_head {
    bool is_stream; /* compressed or re-encoded, so it can be read only from its start */
    uint64_t start; /* of the first record, in the decoded bytes */
};

/* A column's name and fill, ready for use. */
struct gang_column_extra {
    struct gang_slice name;
    uint64_t fill; /* holds a number of the column's type at its start */
    bool type_was_detected;
    bool has_long_integers; /* that a float64 would round */
};

struct gang_dataset {
    const struct gang_format *format;
    struct gang_fs_listing files; /* but for those of no bytes */
    char *encoding;               /* NULL unless the text has to be converted from one */
    bool encoding_was_given, keeps_bytes;
    struct gang_purpose purpose;
    bool skips_bad_rows, splits_by_scan;
    bool is_remote;
    size_t record_limit, buffer_size;
    int threads;
    struct gang_buffer warnings;

    struct gang_column *columns;
    struct gang_column_extra *extras;
    size_t column_count;
    double growth;          /* how many bytes of rows a byte of the first file gave */
    size_t record_size;     /* the mean of its first records, as they are written */
    size_t row_size;        /* about what such a record takes in a batch */
    size_t misleading_size; /* of the longest record at its start that could mislead a guess */

    /* Of a table. */
    struct gang_dialect dialect;
    struct gang_notation notation;
    struct gang_partitions partitions;
    size_t skip_lines;
    char **header;    /* as the first file has it, or NULL */
    bool *is_numeric; /* for each cell, by the first file's look */
    enum gang_choice header_choice;
    bool has_names_in_comment; /* the last above the rows; it is the header if there is one */
    size_t telling_cell; /* one that is a number in a row and text in the header, or SIZE_MAX */

    /* Of TFRecords. */
    bool has_features, has_usual_features;

    /* These alone change after opening. */
    _Atomic uint64_t *heads; /* see gang_dataset_head */
    _Atomic size_t holders;  /* but for the first */
};

struct gang_dataset *gang_dataset_open_for(const struct gang_data_options *options,
                                           struct gang_purpose purpose, struct gang_error *error);

/* Each hold is ended by a gang_dataset_close. */
struct gang_dataset *gang_dataset_hold(const struct gang_dataset *dataset);

/* Fails unless a file's status is as it was when the dataset was opened. */
int gang_dataset_check_file(const struct gang_dataset *dataset, size_t file,
                            const struct gang_fs_status *now, struct gang_error *error);

void gang_dataset_warn(struct gang_dataset *dataset, const char *format, ...) GANG_PRINTF(2, 3);

/* Adds a copy of a column, and reads its fill. */
int gang_dataset_add_column(struct gang_dataset *dataset, const struct gang_column *column,
                            struct gang_error *error);

int gang_dataset_learn(struct gang_dataset *dataset, const struct gang_data_options *options,
                       struct gang_error *error);

/* It is read when it is first asked for. */
int gang_dataset_head(const struct gang_dataset *dataset, size_t file, struct gang_head *head,
                      struct gang_error *error);

/* What comes after a stretch of bytes. */
enum gang_ending {
    GANG_ENDS_ANYWHERE,
    GANG_ENDS_AT_BOUNDARY, /* where `guess` put one */
    GANG_ENDS_FILE,
};

/* Parsing whole records from the start of some bytes, which have GANG_CELL_MARGIN before them. */
struct gang_parse {
    const struct gang_dataset *dataset;
    struct gang_slice bytes;
    enum gang_ending ending;
    struct gang_rows *rows;      /* to add to; or NULL to only count */
    struct gang_buffer *scratch; /* two of them, kept from one call to the next */
    size_t file;
    struct gang_column_stats
        *column_stats; /* of a table's cells, to add to in place of `rows`; or NULL */

    bool may_not_skip;    /* the failure is of a good row, which a detected type cannot hold */
    bool has_met_unusual; /* a record that the quick way does not take, so it is tried no more */
    size_t used; /* the size of the whole records; or, after a failure, the offset of the flaw */
    struct gang_tally tally;
    struct gang_error error; /* says what is wrong, and not where */
};

enum {
    GANG_SCRATCHES = 2
};

/* The start of a file, decoded. */
struct gang_prefix {
    struct gang_slice bytes;
    bool is_whole;
    size_t file;
};

struct gang_guess_result {
    size_t position; /* SIZE_MAX if no record starts in these bytes */
    bool is_sure;    /* else more bytes might change it */
};

struct gang_format {
    bool is_text;

    /* Sets up the columns and the rest, from the first file that has anything in it. Returns 1 to
     * ask for a longer prefix. */
    int (*learn)(struct gang_dataset *dataset, const struct gang_data_options *options,
                 struct gang_prefix prefix, struct gang_error *error);

    /* Sets *start past what comes before a file's records. Returns 1 to ask for a longer prefix.
     * It may be NULL. */
    int (*find_start)(const struct gang_dataset *dataset, struct gang_prefix prefix, size_t *start,
                      struct gang_error *error);

    /* Where the first record starts, in bytes from the middle of a file. */
    struct gang_guess_result (*guess)(const struct gang_dataset *dataset, struct gang_slice bytes,
                                      bool ends_file);

    /* At GANG_ENDS_FILE it uses all of the bytes, or fails. */
    int (*parse)(struct gang_parse *parse);
};

extern const struct gang_format gang_lines_format, gang_csv_format, gang_tfrecord_format;

/* Just after the first line break, or SIZE_MAX if these bytes do not show one whole. */
size_t gang_lines_next(struct gang_slice bytes, bool ends_file);

/* The text less UTF-8's byte-order mark, if it starts with one. */
struct gang_slice gang_skip_byte_order_mark(struct gang_slice text);

bool gang_tfrecord_starts(struct gang_slice bytes);

/* Each fails a parse at an offset, and returns -1. */
int gang_parse_fail(struct gang_parse *parse, size_t offset, const char *format, ...)
    GANG_PRINTF(3, 4);
int gang_parse_fail_too_long(struct gang_parse *parse, size_t offset);
int gang_parse_fail_encoding(struct gang_parse *parse, size_t offset, char byte);

/* How to give an option, for a message: as name="value", or as a flag of the command. `value` is
 * True, False, None, a number, or a text. */
struct gang_label gang_advise(const struct gang_dataset *dataset, const char *name,
                              const char *value);

/* Some of a value, fit to show in a message. */
struct gang_label gang_excerpt(struct gang_slice text);
