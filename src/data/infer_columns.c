#include "data/infer_columns.h"

#include "base/memory.h"
#include "data/file_start.h"
#include "data/formats.h"
#include "data/plain_text.h"
#include "data/simd.h"

enum {
    MOST_FILES_SAMPLED = 16
};

/* Spark writes parts that have only a header, or nothing, and those have little to teach. */
static int read_best_file(struct gang_dataset *dataset, struct gang_prefix_reader *prefix_reader,
                          struct gang_error *error)
{
    const struct gang_format *format = dataset->format;
    size_t fallback = SIZE_MAX;
    prefix_reader->prefix = (struct gang_prefix){gang_window_bytes(&prefix_reader->window), true};
    for (size_t file = 0, tried = 0; file < dataset->files.count && tried < MOST_FILES_SAMPLED;
         file++) {
        if (gang_prefix_reader_read(prefix_reader, file, GANG_LEARNING_PREFIX, error) < 0)
            return -1;
        if (gang_line_is_hollow(prefix_reader->prefix.bytes, " "))
            continue;
        if (!format || !format->may_lack_records ||
            !format->may_lack_records(prefix_reader->prefix))
            return 0;
        if (tried++ == 0)
            fallback = file;
    }
    if (fallback == SIZE_MAX)
        return 0;
    return gang_prefix_reader_read(prefix_reader, fallback, GANG_LEARNING_PREFIX, error);
}

/* How much memory rows take decides how many threads fit, and how many rows a batch can have. */
static void measure_growth(struct gang_dataset *dataset, struct gang_prefix prefix)
{
    size_t fixed = 0;
    bool has_varying = false;
    for (size_t i = 0; i < dataset->column_count; i++) {
        const struct gang_column *column = &dataset->columns[i];
        size_t size = gang_column_facts[column->type].size;
        fixed += (size ? size : sizeof(int64_t)) * column->width;
        has_varying = has_varying || !size || column->is_ragged;
    }
    dataset->growth = 4;
    if (dataset->format->is_text) {
        size_t lines = gang_simd()->count_breaks(prefix.bytes.data, prefix.bytes.size);
        dataset->growth = 1 + (double)(fixed * lines) / (double)(prefix.bytes.size + 1);
        dataset->record_size = prefix.bytes.size / GANG_MAX(lines, 1);
    }
    dataset->row_size = fixed + (has_varying ? dataset->record_size : 0);
}

int gang_dataset_learn(struct gang_dataset *dataset, const struct gang_data_options *options,
                       struct gang_error *error)
{
    GANG_AUTO_PREFIX_READER struct gang_prefix_reader prefix_reader = {{dataset}};
    if (read_best_file(dataset, &prefix_reader, error) < 0)
        return -1;
    if (!dataset->format)
        dataset->format = gang_format_detect(prefix_reader.prefix.bytes);
    for (int more;
         (more = dataset->format->learn(dataset, options, prefix_reader.prefix, error));) {
        if (more < 0)
            return -1;
        if (gang_prefix_reader_extend(&prefix_reader, 0, error) < 0)
            return -1;
    }
    measure_growth(dataset, prefix_reader.prefix);
    return 0;
}
