/* A dataset from the inside: its files, its columns and its options. open.h makes one. */
#pragma once

#include "base/units.h"
#include "data/format.h"
#include "data/rows.h"
#include "fs/fs.h"

enum {
    GANG_LARGEST_RECORD_LIMIT = 1 << 30, /* so that a cell's offset fits in 31 bits */
    GANG_LONGEST_SEPARATOR = 8,
};

/* What the product's own callers say, beside the public options. */
struct gang_purpose {
    bool only_counts;   /* so what concerns only the values is not mentioned */
    bool advises_flags; /* a message names the command's flags, and not Python's options */
    const struct gang_findings *findings; /* or NULL; borrowed while the dataset is opened */
};

/* A column's name and fill, ready for use. */
struct gang_column_extra {
    struct gang_slice name;
    uint64_t fill; /* holds a number of the column's type at its start */
    bool type_was_detected;
    bool has_long_integers; /* that a float64 would round */
};

/* Of a table that PyArrow decodes; see arrow/stream.h. */
struct gang_table_names {
    char *id;
    char *path;   /* for messages */
    char *digest; /* of its files, for same_files.h */
};

struct gang_dataset {
    struct gang_table_names table; /* if it has an id, it has no format and no files */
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

    /* These alone change after opening. */
    _Atomic uint64_t *heads; /* see gang_dataset_head in file_start.h */
    _Atomic size_t holders;  /* but for the first */

    max_align_t format_state[]; /* the format's own; format->state_size bytes, zeroed at first */
};

/* Each hold is ended by a gang_dataset_close. */
struct gang_dataset *gang_dataset_hold(const struct gang_dataset *dataset);

/* Fails unless a file's status is as it was when the dataset was opened. */
int gang_dataset_check_file(const struct gang_dataset *dataset, size_t file,
                            const struct gang_fs_status *now, struct gang_error *error);

void gang_dataset_warn(struct gang_dataset *dataset, const char *format, ...) GANG_PRINTF(2, 3);

/* Adds a copy of a column, and reads its fill. */
int gang_dataset_add_column(struct gang_dataset *dataset, const struct gang_column *column,
                            struct gang_error *error);
