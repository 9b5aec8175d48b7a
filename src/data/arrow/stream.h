/* The rows of a table that PyArrow decodes, such as Parquet, as they come through Arrow's C stream
 * interface. python/gangline/data/_table is the other end.
 *
 * A stream has the rows of one shard, in chunks of a few MiB, and no nulls. Each column has its
 * type of gang_dataset_columns, with these forms: a boolean is a uint8, text is large_binary, a
 * column of a width above 1 is a fixed_size_list, and a ragged one is a large_list. */
#pragma once

#include "data/arrow/abi.h"
#include "data/dataset.h"

/* Begins a pass over the table of that id. Whatever goes wrong, then or later, it describes in
 * `failure`, which lasts as long as the stream. */
typedef int gang_arrow_opener(const char *table, const struct gang_pass *pass,
                              struct ArrowArrayStream *stream, struct gang_error *failure);

GANG_API void gang_arrow_attach(gang_arrow_opener *opener);

/* A dataset of those columns, whose rows come from the opener. All is copied. */
struct gang_dataset *gang_arrow_dataset_open(const struct gang_table_names *names,
                                             const struct gang_column *columns, size_t count,
                                             struct gang_error *error);

/* Borrows the dataset for its life. */
struct gang_arrow_stream *gang_arrow_stream_open(const struct gang_dataset *dataset,
                                                 const struct gang_pass *pass,
                                                 struct gang_error *error);
void gang_arrow_stream_close(struct gang_arrow_stream *stream);

/* As gang_pipeline_next. The rows point into Arrow's buffers, so nothing is copied. */
int gang_arrow_stream_next(struct gang_arrow_stream *stream, const struct gang_rows **rows,
                           struct gang_error *error);
