/* Reading lines, CSV and TFRecord files, local or on HDFS, in typed batches. Link with -lgangline.
 *
 * A dataset is a set of files and what was learnt from them when it was opened. It never changes,
 * so any number of threads may use it at once. A reader is one pass over one shard of it, with
 * threads of its own; call it from one thread at a time, and not in a child of fork.
 *
 * Between them, the shards hold every record exactly once. The order depends only on the files and
 * the options. docs/data.md says what is detected, and how.
 *
 * Each `reserved` field that you pass in must be zero. */
#ifndef GANGLINE_DATA_H
#define GANGLINE_DATA_H

#include <gangline/error.h>

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum gang_data_format {
    GANG_DATA_DETECT, /* TFRecord if the first file is that, else lines */
    GANG_DATA_LINES,
    GANG_DATA_CSV,
    GANG_DATA_TFRECORD,
};

enum gang_column_type {
    GANG_COLUMN_DETECT,
    GANG_COLUMN_INT8,
    GANG_COLUMN_UINT8,
    GANG_COLUMN_INT16,
    GANG_COLUMN_UINT16,
    GANG_COLUMN_INT32,
    GANG_COLUMN_UINT32,
    GANG_COLUMN_INT64,
    GANG_COLUMN_UINT64,
    GANG_COLUMN_FLOAT32,
    GANG_COLUMN_FLOAT64,
    GANG_COLUMN_BOOL, /* a byte, 0 or 1 */
    GANG_COLUMN_TEXT, /* checked to be UTF-8 */
    GANG_COLUMN_BYTES,
};

/* A column of a table, or a feature of a tf.train.Example. */
struct gang_column {
    const char *name; /* NULL in a request for the column at `position` */
    size_t position;  /* in a table, from 0 */
    enum gang_column_type type;
    const char *fill; /* the value, as text, of one that is missing; or NULL */

    /* A feature has `width` values in a row, where 0 means 1. If it is ragged, a row has any number
     * of steps, each of `width` values. */
    bool is_ragged;
    size_t width;
    uint64_t reserved[2];
};

enum gang_choice {
    GANG_DETECT,
    GANG_YES,
    GANG_NO,
};

#define GANG_NO_CHARACTER (-1)

/* Zero is the default of every field. All are copied. */
struct gang_data_options {
    enum gang_data_format format;
    const char *const *paths; /* files, folders and patterns */
    size_t path_count;

    /* Any that iconv knows, or "bytes" to pass text through unchecked. With none, it is the one
     * that a file's byte-order mark names, or UTF-8. */
    const char *encoding;

    /* A table's columns to read, in this order; or an Example's features, with their types. With
     * none, it is all of a table's, and for TFRecord one column of whole records. */
    const struct gang_column *columns;
    size_t column_count;

    /* For a table. Each character is detected if it is 0. */
    const struct gang_column *types; /* of any columns, whether they are selected or not */
    size_t type_count;
    enum gang_column_type other_type; /* of those that have none */
    const char *const *names;         /* in place of the header's */
    size_t name_count;
    enum gang_choice header;
    int separator, decimal;
    int quote, comment; /* or GANG_NO_CHARACTER */
    size_t skip_lines;  /* at the start of each file */

    bool skip_bad_rows;  /* and count them, where they would be errors */
    bool split_by_scan;  /* find shards' boundaries from each file's start, and never guess */
    size_t record_limit; /* in bytes; 64 MiB */
    size_t buffer_size;  /* how many bytes a thread takes at once */
    int threads;

    /* More for a table. */
    enum gang_choice skip_empty_rows; /* those that have only separators */
    const char *long_separator;       /* of up to 8 bytes, such as "::", in place of `separator` */
    int escape;                       /* before a quote inside quotes; or GANG_NO_CHARACTER */
    int thousands;                    /* the mark between groups of digits; never detected */
    const char *const *missing;       /* more ways to write that a cell has no value */
    size_t missing_count;
    uint64_t reserved[4];
};

struct gang_dataset;

/* For a table, this reads up to 256 MiB of the files to find the columns' types. */
GANG_API struct gang_dataset *gang_dataset_open(const struct gang_data_options *options,
                                                struct gang_error *error);

/* It lasts until its readers and counts have been closed too. */
GANG_API void gang_dataset_close(struct gang_dataset *dataset);

/* The columns of every batch, borrowed from the dataset. Lines have one. */
GANG_API const struct gang_column *gang_dataset_columns(const struct gang_dataset *dataset,
                                                        size_t *count);

/* What was decided that the user should hear of, a line each; borrowed. */
GANG_API const char *gang_dataset_warnings(const struct gang_dataset *dataset);

/* All zeroes is the whole dataset. */
struct gang_shard {
    size_t index, count;

    /* Set this if every rank of the job reads the shard of its own number. On HDFS, each is then
     * dealt blocks that its host stores. */
    bool by_rank;
};

struct gang_pass {
    struct gang_shard shard;
    size_t batch_size;

    /* Pieces of 1 MiB are read in a random order, and their rows are mixed 64 MiB at a time. */
    bool shuffle;
    uint64_t seed, epoch;

    /* If `batches` is not 0, the shard's `records` are spread evenly over that many. Count the
     * shards first, and give each the batches that the largest needs. */
    uint64_t batches, records;

    /* If this is not 0, a batch also ends before the row that would take it past so many bytes. It
     * always has one row. It does not go with `batches`. */
    uint64_t batch_bytes;
    uint64_t reserved[3];
};

/* One column of a batch. */
struct gang_values {
    const void *data;
    size_t count;
    const int64_t *offsets; /* for text and bytes: value i is from data + offsets[i] to [i + 1] */
    const int64_t *splits;  /* if it is ragged: row r has the values from splits[r] to [r + 1] */
};

struct gang_batch {
    size_t rows;
    const struct gang_values *columns;
};

/* What a pass or a count has met so far. */
struct gang_tally {
    uint64_t records;
    uint64_t bad_rows;        /* that were skipped */
    uint64_t hollow_rows;     /* that had only separators, and were taken for blank */
    uint64_t bytes, of_bytes; /* a count's progress, in bytes as they are stored */
    uint64_t reserved[3];
};

struct gang_reader;

GANG_API struct gang_reader *gang_reader_open(const struct gang_dataset *dataset,
                                              const struct gang_pass *pass,
                                              struct gang_error *error);

/* Returns 1 with a batch that is borrowed until the next call, or 0 at the end. After a failure it
 * goes on failing. */
GANG_API int gang_reader_next(struct gang_reader *reader, struct gang_batch *batch,
                              struct gang_error *error);

GANG_API void gang_reader_tally(const struct gang_reader *reader, struct gang_tally *tally);
GANG_API void gang_reader_close(struct gang_reader *reader);

/* Counting a shard's records, on threads of its own. It checks checksums and the number of cells in
 * a row, but values only if bad rows are to be skipped. */
struct gang_count;

GANG_API struct gang_count *gang_count_start(const struct gang_dataset *dataset,
                                             const struct gang_shard *shard,
                                             struct gang_error *error);

/* Returns 1 when it has finished, or 0 after `ms` milliseconds; either way with the tally. */
GANG_API int gang_count_wait(struct gang_count *count, int ms, struct gang_tally *tally,
                             struct gang_error *error);

/* Stops it, if it has not finished. */
GANG_API void gang_count_close(struct gang_count *count);

#ifdef __cplusplus
}
#endif

#endif
