#include "data/file_start.h"

#include "base/memory.h"
#include "data/magic.h"
#include "data/plain_text.h"

enum {
    HEAD_PREFIX = 16 << 10,
};

void gang_prefix_reader_free(struct gang_prefix_reader *prefix_reader)
{
    gang_source_close(&prefix_reader->source);
    gang_window_free(&prefix_reader->window);
}

int gang_prefix_reader_extend(struct gang_prefix_reader *prefix_reader, size_t least,
                              struct gang_error *error)
{
    const struct gang_dataset *dataset = prefix_reader->source.dataset;
    size_t size = gang_window_bytes(&prefix_reader->window).size;
    size_t more = GANG_MAX(least, size);
    if (size >
        GANG_MIN(dataset->record_limit + GANG_LEARNING_PREFIX, GANG_LARGEST_RECORD_LIMIT - 1))
        return gang_fail_as(error, GANG_ERROR_DATA,
                            "%s has a row near its start that is longer than %s, which is %s; is a "
                            "quote left open?",
                            dataset->files.entries[prefix_reader->source.file].path,
                            dataset->purpose.advises_flags ? "--record-limit" : "record_limit",
                            gang_size_label((int64_t)dataset->record_limit).text);
    ssize_t got =
        gang_window_read(&prefix_reader->window, &prefix_reader->source, size, more, 0, error);
    struct gang_slice bytes = gang_window_bytes(&prefix_reader->window);
    if (!gang_magic_is_tfrecord(bytes))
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
    if (gang_source_open(&prefix_reader->source, file, error) < 0)
        return -1;
    return gang_prefix_reader_extend(prefix_reader, size, error);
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
        result = gang_prefix_reader_extend(&prefix_reader, 0, error);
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
