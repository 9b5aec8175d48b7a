/* Reading the starts of files: of one to learn from, and of each to find its first record. */
#include "data/prefix.h"

#include "base/memory.h"
#include "data/csv/cells.h"

enum {
    LEARNING_PREFIX = 1 << 20,
    HEAD_PREFIX = 16 << 10,
    MOST_FILES_SAMPLED = 16,
};

void gang_prefix_reader_free(struct gang_prefix_reader *prefix_reader)
{
    gang_source_close(&prefix_reader->source);
    gang_window_free(&prefix_reader->window);
}

static int prefix_more(struct gang_prefix_reader *prefix_reader, size_t least,
                       struct gang_error *error)
{
    const struct gang_dataset *dataset = prefix_reader->source.dataset;
    size_t size = gang_window_bytes(&prefix_reader->window).size;
    size_t more = GANG_MAX(least, size);
    if (size > GANG_MIN(dataset->record_limit + LEARNING_PREFIX, GANG_LARGEST_RECORD_LIMIT - 1))
        return gang_fail_as(error, GANG_ERROR_DATA,
                            "%s has a row near its start that is longer than %s, which is %s; is a "
                            "quote left open?",
                            dataset->files.entries[prefix_reader->source.file].path,
                            dataset->purpose.advises_flags ? "--record-limit" : "record_limit",
                            gang_size_label((int64_t)dataset->record_limit).text);
    ssize_t got =
        gang_window_read(&prefix_reader->window, &prefix_reader->source, size, more, 0, error);
    struct gang_slice bytes = gang_window_bytes(&prefix_reader->window);
    if (!gang_tfrecord_starts(bytes))
        bytes = gang_skip_byte_order_mark(bytes);
    prefix_reader->skipped = gang_window_bytes(&prefix_reader->window).size - bytes.size;
    prefix_reader->prefix =
        (struct gang_prefix){bytes, (size_t)got < more, prefix_reader->source.file};
    return got < 0 ? -1 : 0;
}

int gang_prefix_reader_read(struct gang_prefix_reader *prefix_reader, size_t file, size_t size,
                            struct gang_error *error)
{
    gang_window_clear(&prefix_reader->window);
    return gang_source_open(&prefix_reader->source, file, error) < 0
               ? -1
               : prefix_more(prefix_reader, size, error);
}

static int read_head(const struct gang_dataset *dataset, size_t file, struct gang_head *head,
                     struct gang_error *error)
{
    GANG_AUTO_PREFIX_READER struct gang_prefix_reader prefix_reader = {{dataset}};
    size_t start = 0;
    int result = gang_prefix_reader_read(&prefix_reader, file, HEAD_PREFIX, error);
    while (result == 0 && dataset->format->find_start) {
        result = dataset->format->find_start(dataset, prefix_reader.prefix, &start, error);
        if (result < 0)
            return gang_fail_in(error, "%s", dataset->files.entries[file].path);
        if (result == 0)
            break;
        result = prefix_more(&prefix_reader, 0, error);
    }
    *head = (struct gang_head){prefix_reader.source.stream != NULL, prefix_reader.skipped + start};
    return result;
}

int gang_dataset_head(const struct gang_dataset *dataset, size_t file, struct gang_head *head,
                      struct gang_error *error)
{
    uint64_t packed = dataset->heads[file]; /* in one word, so that it needs no lock */
    if (packed) {
        *head = (struct gang_head){.is_stream = packed & 2, .start = packed >> 2};
        return 0;
    }
    if (read_head(dataset, file, head, error) < 0)
        return -1;
    dataset->heads[file] = head->start << 2 | (uint64_t)head->is_stream << 1 | 1;
    return 0;
}

/* Spark writes parts that have only a header, or nothing, and those have little to teach. */
static int prefix_best_file(struct gang_dataset *dataset, struct gang_prefix_reader *prefix_reader,
                            struct gang_error *error)
{
    size_t fallback = SIZE_MAX;
    prefix_reader->prefix = (struct gang_prefix){gang_window_bytes(&prefix_reader->window), true};
    for (size_t file = 0, tried = 0; file < dataset->files.count && tried < MOST_FILES_SAMPLED;
         file++) {
        if (gang_prefix_reader_read(prefix_reader, file, LEARNING_PREFIX, error) < 0)
            return -1;
        struct gang_slice bytes = prefix_reader->prefix.bytes;
        if (gang_line_is_hollow(bytes, " "))
            continue;
        if (dataset->format != &gang_csv_format || !prefix_reader->prefix.is_whole ||
            gang_lines_next(bytes, true) < bytes.size)
            return 0;
        fallback = tried++ ? fallback : file;
    }
    return fallback == SIZE_MAX
               ? 0
               : gang_prefix_reader_read(prefix_reader, fallback, LEARNING_PREFIX, error);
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
    if (prefix_best_file(dataset, &prefix_reader, error) < 0)
        return -1;
    if (!dataset->format)
        dataset->format = gang_tfrecord_starts(prefix_reader.prefix.bytes) ? &gang_tfrecord_format
                                                                           : &gang_lines_format;
    for (int more;
         (more = dataset->format->learn(dataset, options, prefix_reader.prefix, error));) {
        if (more < 0)
            return -1;
        if (prefix_more(&prefix_reader, 0, error) < 0)
            return -1;
    }
    measure_growth(dataset, prefix_reader.prefix);
    return 0;
}
