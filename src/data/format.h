/* What a file format provides. formats.c lists the formats, and all else knows them only by this
 * table. */
#pragma once

#include "data/rows.h"

/* What an earlier opening of the same files found by reading through them. */
struct gang_findings {
    int decimal, escape;
    bool skips_hollow_rows;
    const struct gang_column *columns; /* their types */
    const bool *have_long_integers;    /* for each of those */
    size_t column_count;
};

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
    void *stats; /* to add to in place of `rows`, or NULL; see struct gang_count_stats */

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
    bool guesses_exactly;      /* `guess` is never wrong */
    bool counts_quickly;       /* `parse` counts records in less time than it takes to copy them */
    const char *too_long_hint; /* to add to an error about a record's length; may be NULL */
    size_t state_size;         /* of the dataset's format_state */

    /* `open` takes the options, before any file is read. `close` frees the format's state, even
     * after a failure. Either may be NULL. */
    int (*open)(struct gang_dataset *dataset, const struct gang_data_options *options,
                struct gang_error *error);
    void (*close)(struct gang_dataset *dataset);

    /* Whether a file may have no record to learn from, so that another would be better. It may be
     * NULL. */
    bool (*may_lack_records)(struct gang_prefix prefix);

    /* Sets up the columns and the rest, from the first file that has anything in it. Returns 1 to
     * ask for a longer prefix. */
    int (*learn)(struct gang_dataset *dataset, const struct gang_data_options *options,
                 struct gang_prefix prefix, struct gang_error *error);

    /* Fills in what `learn` found, other than the columns. It may be NULL. */
    void (*get_findings)(const struct gang_dataset *dataset, struct gang_findings *findings);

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
