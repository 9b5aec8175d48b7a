#include "data/arrow/stream.h"

#include "base/memory.h"
#include "base/text.h"
#include "fs/python_gate.h"

#include <stdio.h>
#include <unistd.h>

struct gang_arrow_stream {
    const struct gang_dataset *dataset;
    pid_t process;
    struct ArrowArrayStream arrow;
    struct gang_error failure;
    struct ArrowArray chunk;
    struct gang_rows rows; /* a view of `chunk` */
};

static const char *const formats[GANG_COLUMN_TYPES] = {
    [GANG_COLUMN_INT8] = "c",    [GANG_COLUMN_UINT8] = "C",  [GANG_COLUMN_INT16] = "s",
    [GANG_COLUMN_UINT16] = "S",  [GANG_COLUMN_INT32] = "i",  [GANG_COLUMN_UINT32] = "I",
    [GANG_COLUMN_INT64] = "l",   [GANG_COLUMN_UINT64] = "L", [GANG_COLUMN_FLOAT32] = "f",
    [GANG_COLUMN_FLOAT64] = "g", [GANG_COLUMN_BOOL] = "C",   [GANG_COLUMN_TEXT] = "Z",
    [GANG_COLUMN_BYTES] = "Z",
};

static gang_arrow_opener *open_stream;

void gang_arrow_attach(gang_arrow_opener *opener)
{
    open_stream = opener;
}

struct gang_dataset *gang_arrow_dataset_open(const struct gang_table_names *names,
                                             const struct gang_column *columns, size_t count,
                                             struct gang_error *error)
{
    struct gang_dataset *dataset = calloc(1, sizeof *dataset);
    if (!dataset) {
        gang_fail_memory(error);
        return NULL;
    }
    struct gang_table_names *own = &dataset->table;
    *own = (struct gang_table_names){strdup(names->id), strdup(names->path), strdup(names->digest)};
    gang_buffer_text(&dataset->warnings);
    bool has_memory = own->id && own->path && own->digest && !dataset->warnings.failed;
    int result = has_memory ? 0 : gang_fail_memory(error);
    for (size_t i = 0; result == 0 && i < count; i++)
        result = gang_dataset_add_column(dataset, &columns[i], error);
    if (result == 0)
        return dataset;
    gang_dataset_close(dataset);
    return NULL;
}

static bool is_list(const struct gang_column *column)
{
    return column->is_ragged || column->width > 1;
}

static bool has_form(const struct ArrowSchema *field, const struct gang_column *column)
{
    if (is_list(column)) {
        char fixed[32];
        snprintf(fixed, sizeof fixed, "+w:%zu", column->width);
        if (!gang_text_is(field->format, column->is_ragged ? "+L" : fixed))
            return false;
        field = field->children[0];
    }
    return formats[column->type] && gang_text_is(field->format, formats[column->type]);
}

static int check_schema(struct gang_arrow_stream *stream, struct gang_error *error)
{
    const struct gang_dataset *dataset = stream->dataset;
    struct ArrowSchema schema = {0};
    bool fits = stream->arrow.get_schema(&stream->arrow, &schema) == 0 &&
                (size_t)schema.n_children == dataset->column_count;
    for (size_t i = 0; fits && i < dataset->column_count; i++)
        fits = has_form(schema.children[i], &dataset->columns[i]);
    if (schema.release)
        schema.release(&schema);
    return fits ? 0 : gang_fail(error, "%s: the stream has other columns", dataset->table.path);
}

static int begin(struct gang_arrow_stream *stream, const struct gang_pass *pass,
                 struct gang_error *error)
{
    const struct gang_table_names *table = &stream->dataset->table;
    if (!open_stream)
        return gang_fail(error, "%s: its to_tf() works only in the process that called it",
                         table->path);
    if (gang_python_enter(error) < 0)
        return -1;
    int result = open_stream(table->id, pass, &stream->arrow, &stream->failure);
    if (result < 0)
        *error = stream->failure;
    else
        result = check_schema(stream, error);
    gang_python_leave();
    return result;
}

struct gang_arrow_stream *gang_arrow_stream_open(const struct gang_dataset *dataset,
                                                 const struct gang_pass *pass,
                                                 struct gang_error *error)
{
    struct gang_arrow_stream *stream = calloc(1, sizeof *stream);
    struct gang_lane *lanes = calloc(dataset->column_count + 1, sizeof *lanes);
    if (!stream || !lanes) {
        free(stream);
        free(lanes);
        gang_fail_memory(error);
        return NULL;
    }
    stream->dataset = dataset;
    stream->process = getpid();
    stream->rows = (struct gang_rows){.lane_count = dataset->column_count, .lanes = lanes};
    if (begin(stream, pass, error) == 0)
        return stream;
    gang_arrow_stream_close(stream);
    return NULL;
}

static void release_chunk(struct gang_arrow_stream *stream)
{
    if (stream->chunk.release)
        stream->chunk.release(&stream->chunk);
}

/* What Python holds is left to it if it is exiting, or if its threads were lost in a fork. */
void gang_arrow_stream_close(struct gang_arrow_stream *stream)
{
    if (!stream)
        return;
    struct gang_error ignored;
    if (stream->process == getpid() && gang_python_enter(&ignored) == 0) {
        release_chunk(stream);
        if (stream->arrow.release)
            stream->arrow.release(&stream->arrow);
        gang_python_leave();
    }
    free(stream->rows.lanes);
    free(stream);
}

static struct gang_buffer view_of(const void *start, size_t first, size_t count, size_t size)
{
    return (struct gang_buffer){.data = start ? (char *)start + first * size : NULL,
                                .size = count * size};
}

/* Offsets and splits need not start at 0 in such a lane, which is only ever copied from. */
static struct gang_lane view_column(const struct ArrowArray *array,
                                    const struct gang_column *column)
{
    struct gang_lane lane = {.size = gang_column_facts[column->type].size,
                             .width = column->is_ragged ? 0 : column->width};
    size_t first = (size_t)array->offset, count = (size_t)array->length;
    if (column->is_ragged) {
        lane.splits = view_of(array->buffers[1], first, count + 1, sizeof(int64_t));
        array = array->children[0];
        first = (size_t)array->offset;
        count = (size_t)array->length;
    } else if (is_list(column)) {
        array = array->children[0];
        first = (size_t)array->offset + first * column->width;
        count *= column->width;
    }
    if (lane.size) {
        lane.data = view_of(array->buffers[1], first, count, lane.size);
        return lane;
    }
    const int64_t *offsets = array->buffers[1];
    lane.offsets = view_of(offsets, first, count + 1, sizeof *offsets);
    lane.data = view_of(array->buffers[2], 0, (size_t)offsets[first + count], 1);
    return lane;
}

int gang_arrow_stream_next(struct gang_arrow_stream *stream, const struct gang_rows **rows,
                           struct gang_error *error)
{
    if (stream->process != getpid())
        return gang_fail_as(error, GANG_ERROR_ARGUMENT,
                            "a pass cannot go on in a child of fork; begin one there");
    if (gang_python_enter(error) < 0)
        return -1;
    release_chunk(stream);
    if (stream->arrow.get_next(&stream->arrow, &stream->chunk) != 0 && !stream->failure.code)
        gang_fail(&stream->failure, "%s: %s", stream->dataset->table.path,
                  stream->arrow.get_last_error(&stream->arrow) ?: "the stream has failed");
    gang_python_leave();
    if (stream->failure.code) {
        *error = stream->failure;
        return -1;
    }
    if (!stream->chunk.release)
        return 0;
    stream->rows.count = (size_t)stream->chunk.length;
    for (size_t i = 0; i < stream->rows.lane_count; i++)
        stream->rows.lanes[i] =
            view_column(stream->chunk.children[i], &stream->dataset->columns[i]);
    *rows = &stream->rows;
    return 1;
}
