#include "data/decode.h"

#include "base/memory.h"
#include "data/hadoop_codec.h"
#include "data/magic.h"
#include "data/parse_error.h"

#include <inttypes.h>

enum {
    STEP = 128 << 10
};

struct gang_stage {
    const struct gang_codec *codec;
    const char *name;
    void *state; /* the codec's */
    struct gang_source *source;
    struct gang_stage *before; /* or NULL, if it reads the file */
    struct gang_buffer input, output;
    uint64_t taken; /* of the input */
    bool input_has_ended;
    bool is_within; /* a frame, so that the input may not end here */
};

static int add_stage(struct gang_source *source, const struct gang_codec *codec, const char *name,
                     struct gang_error *error)
{
    struct gang_stage *stage = calloc(1, sizeof *stage);
    if (!stage)
        return gang_fail_memory(error);
    *stage = (struct gang_stage){codec, name, codec->open(name, error), source, source->stream};
    if (!stage->state) {
        free(stage);
        return -1;
    }
    source->stream = stage;
    return 0;
}

void gang_stage_destroy(struct gang_stage *stage)
{
    if (!stage)
        return;
    gang_stage_destroy(stage->before);
    stage->codec->close(stage->state);
    gang_buffer_free(&stage->input);
    gang_buffer_free(&stage->output);
    free(stage);
}

static int take_input(struct gang_stage *stage, struct gang_error *error)
{
    struct gang_source *source = stage->source;
    char *room = gang_buffer_reserve(&stage->input, STEP);
    if (!room)
        return gang_fail_memory(error);
    ssize_t got = stage->before ? gang_stage_read(stage->before, room, STEP, error)
                                : gang_fs_read(source->reader, stage->taken + stage->input.size,
                                               room, STEP, 0, error);
    if (got < 0)
        return -1;
    source->stored_bytes += stage->before ? 0 : (uint64_t)got;
    stage->input.size += (size_t)got;
    stage->input_has_ended = got < STEP;
    return 0;
}

/* Adds at least a byte to the stage's output, unless it is at its end. */
static int produce(struct gang_stage *stage, struct gang_error *error)
{
    const char *path = stage->source->reader->path;
    char *out = gang_buffer_reserve(&stage->output, STEP);
    while (out) {
        struct gang_flow flow = {
            {stage->input.data, stage->input.size}, out, STEP, stage->is_within};
        const char *problem = stage->codec->run(stage->state, &flow);
        stage->is_within = flow.is_within;
        size_t taken = stage->input.size - flow.in.size;
        gang_buffer_consume(&stage->input, taken);
        stage->taken += taken;
        stage->output.size += STEP - flow.room;
        if (problem)
            return gang_fail_as(error, GANG_ERROR_DATA, "%s, at byte %" PRIu64 ": it is not %s: %s",
                                path, stage->taken, stage->name, problem);
        if (flow.room < STEP)
            return 0;
        if (!taken && stage->input_has_ended)
            return !stage->is_within && !stage->input.size
                       ? 0
                       : gang_fail_as(error, GANG_ERROR_DATA,
                                      "%s is cut off at byte %" PRIu64 ", in the middle of its %s",
                                      path, stage->taken + stage->input.size, stage->name);
        if (!taken && take_input(stage, error) < 0)
            return -1;
    }
    return gang_fail_memory(error);
}

ssize_t gang_stage_read(struct gang_stage *stage, char *buffer, size_t size,
                        struct gang_error *error)
{
    struct gang_buffer *output = &stage->output;
    size_t done = 0;
    while (done < size) {
        if (!output->size && produce(stage, error) < 0)
            return -1;
        size_t step = GANG_MIN(size - done, output->size);
        if (!step)
            break;
        memcpy(buffer + done, output->data, step);
        gang_buffer_consume(output, step);
        done += step;
    }
    return (ssize_t)done;
}

/* Makes `bytes` hold the file's first `size` bytes, or all if it has fewer. */
static int read_start(struct gang_source *source, struct gang_buffer *bytes, size_t size,
                      struct gang_error *error)
{
    size = GANG_MIN(size, source->reader->status.size);
    if (size <= bytes->size)
        return 0;
    char *room = gang_buffer_reserve(bytes, size - bytes->size);
    if (!room)
        return gang_fail_memory(error);
    ssize_t got = gang_fs_read(source->reader, bytes->size, room, size - bytes->size, 0, error);
    bytes->size += (size_t)GANG_MAX(got, 0);
    return got < 0 ? -1 : 0;
}

/* Sets *start to the first bytes that a stage gives, and leaves them unread. */
static int peek(struct gang_stage *stage, struct gang_slice *start, struct gang_error *error)
{
    struct gang_buffer *output = &stage->output;
    for (size_t before = SIZE_MAX; output->size < GANG_MAGIC_SIZE && output->size != before;) {
        before = output->size;
        if (produce(stage, error) < 0)
            return -1;
    }
    *start = (struct gang_slice){output->data, output->size};
    return 0;
}

static struct gang_slice slice_of(const struct gang_buffer *buffer)
{
    return (struct gang_slice){buffer->data, buffer->size};
}

/* Adds a decompressor if the file needs one, and sets *start to the first bytes of what the file
 * holds. They are in `stored`, or in the stage. */
static int add_decompressor(struct gang_source *source, struct gang_buffer *stored,
                            struct gang_slice *start, struct gang_error *error)
{
    if (read_start(source, stored, GANG_MAGIC_SIZE, error) < 0)
        return -1;
    *start = slice_of(stored);
    if (gang_magic_is_tfrecord(*start)) /* whose first length can look like any magic number */
        return 0;
    if (read_start(source, stored, gang_hadoop_first_chunk_end(*start), error) < 0)
        return -1;
    *start = slice_of(stored);
    const struct gang_file_kind *kind = gang_magic_compression(*start);
    if (!kind)
        return 0;
    if (add_stage(source, kind->codec, kind->name, error) < 0 ||
        peek(source->stream, start, error) < 0)
        return -1;
    const struct gang_file_kind *inner =
        gang_magic_is_tfrecord(*start) ? NULL : gang_magic_compression(*start);
    if (inner)
        return gang_fail_as(error, GANG_ERROR_DATA, "%s is %s inside %s; unpack it once",
                            source->reader->path, inner->name, kind->name);
    return 0;
}

/* An encoding that was given wins over a byte-order mark, and over the look of the bytes. */
static int add_converter(struct gang_source *source, struct gang_slice start,
                         struct gang_error *error)
{
    const struct gang_dataset *dataset = source->dataset;
    const char *encoding =
        dataset->encoding_was_given ? dataset->encoding : gang_magic_encoding(start);
    if (encoding)
        return add_stage(source, &gang_iconv_codec, encoding, error);
    if (dataset->encoding_was_given || !gang_magic_is_binary(start))
        return 0;
    return gang_fail_as(
        error, GANG_ERROR_DATA,
        "%s: it is not text, since it has NUL or other control bytes; if it is text "
        "after all, give its encoding: for UTF-16 with no byte-order mark, %s or %s",
        source->reader->path, gang_advise(dataset, "encoding", "utf-16le").text,
        gang_advise(dataset, "encoding", "utf-16be").text);
}

int gang_stages_create(struct gang_source *source, struct gang_error *error)
{
    const struct gang_format *format = source->dataset->format;
    const char *path = source->reader->path;
    GANG_AUTO_BUFFER struct gang_buffer stored = {0};
    struct gang_slice start;
    if (add_decompressor(source, &stored, &start, error) < 0)
        return -1;
    if (gang_magic_is_tfrecord(start)) {
        if (!format || !format->is_text)
            return 0;
        return gang_fail_as(error, GANG_ERROR_DATA,
                            "%s: it is a TFRecord file, and not text; if its folder holds both, "
                            "give a pattern",
                            path);
    }
    const struct gang_file_kind *kind = gang_magic_binary_format(start);
    if (kind)
        return gang_fail_as(error, GANG_ERROR_DATA, "%s is %s; %s", path, kind->name, kind->advice);
    return format && !format->is_text ? 0 : add_converter(source, start, error);
}
