#include "data/source.h"

#include "base/memory.h"
#include "data/decode.h"
#include "data/number.h"

enum {
    PASSED_AT_ONCE = 4096
};

void gang_source_close(struct gang_source *source)
{
    gang_stage_destroy(source->stream);
    gang_fs_close(source->reader);
    *source = (struct gang_source){source->dataset, .stored_bytes = source->stored_bytes};
}

int gang_source_open_plain(struct gang_source *source, size_t file, struct gang_error *error)
{
    if (source->reader && source->file == file && !source->stream)
        return 0;
    gang_source_close(source);
    const struct gang_fs_entry *entry = &source->dataset->files.entries[file];
    source->file = file;
    if (!(source->reader = gang_fs_open(entry->path, error)))
        return -1;
    if (gang_dataset_check_file(source->dataset, file, &source->reader->status, error) == 0)
        return 0;
    gang_source_close(source);
    return -1;
}

int gang_source_open(struct gang_source *source, size_t file, struct gang_error *error)
{
    if (gang_source_open_plain(source, file, error) == 0 && gang_stages_create(source, error) == 0)
        return 0;
    gang_source_close(source);
    return -1;
}

ssize_t gang_source_read(struct gang_source *source, uint64_t offset, void *buffer, size_t size,
                         uint64_t until, struct gang_error *error)
{
    if (!source->stream) {
        ssize_t got = gang_fs_read(source->reader, offset, buffer, size, until, error);
        source->stored_bytes += (uint64_t)GANG_MAX(got, 0);
        return got;
    }
    for (;;) {
        char passed[PASSED_AT_ONCE];
        bool is_there = source->position >= offset;
        ssize_t got = gang_stage_read(
            source->stream, is_there ? buffer : passed,
            is_there ? size : GANG_MIN(sizeof passed, offset - source->position), error);
        source->position += (uint64_t)GANG_MAX(got, 0);
        if (is_there || got <= 0)
            return got;
    }
}

struct gang_slice gang_window_bytes(const struct gang_window *window)
{
    static const char nothing[GANG_CELL_MARGIN + 1];
    const struct gang_buffer *buffer = &window->buffer;
    if (buffer->size)
        return (struct gang_slice){buffer->data + GANG_CELL_MARGIN,
                                   buffer->size - GANG_CELL_MARGIN};
    return (struct gang_slice){nothing + GANG_CELL_MARGIN, 0};
}

char *gang_window_extend(struct gang_window *window, size_t size)
{
    struct gang_buffer *buffer = &window->buffer;
    if (!buffer->size)
        gang_buffer_append(buffer, (char[GANG_CELL_MARGIN]){0}, GANG_CELL_MARGIN);
    char *room = buffer->size ? gang_buffer_reserve(buffer, size) : NULL;
    buffer->size += room ? size : 0;
    return room;
}

ssize_t gang_window_read(struct gang_window *window, struct gang_source *source, uint64_t offset,
                         size_t size, uint64_t until, struct gang_error *error)
{
    char *room = gang_window_extend(window, size);
    if (!room)
        return gang_fail_memory(error);
    ssize_t got = gang_source_read(source, offset, room, size, until, error);
    window->buffer.size -= size - (size_t)GANG_MAX(got, 0);
    return got;
}

/* The last bytes that are dropped become the margin. */
void gang_window_drop(struct gang_window *window, size_t size)
{
    if (size)
        gang_buffer_consume(&window->buffer, size);
}

void gang_window_clear(struct gang_window *window)
{
    gang_buffer_clear(&window->buffer);
}

void gang_window_free(struct gang_window *window)
{
    gang_buffer_free(&window->buffer);
}
