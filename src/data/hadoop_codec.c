#include "data/hadoop_codec.h"

#include "base/buffer.h"
#include "base/memory.h"

#include <lz4.h>
#include <snappy-c.h>

enum {
    SIZE_BYTES = 4,
    /* Hadoop's default is 256 KiB. A stored size under this starts with a NUL, as no text does. */
    LARGEST_CHUNK = (16 << 20) - 1,
};

struct blocks {
    size_t left;                /* of the current block's decompressed bytes */
    struct gang_buffer pending; /* what is decompressed, and not yet given out */
};

/* Decompresses a chunk into *size bytes at most, and sets that to how many there are. */
typedef bool unpack_chunk(struct gang_slice chunk, char *out, size_t *size);

static bool unpack_snappy(struct gang_slice chunk, char *out, size_t *size)
{
    return snappy_uncompress(chunk.data, chunk.size, out, size) == SNAPPY_OK;
}

static bool unpack_lz4(struct gang_slice chunk, char *out, size_t *size)
{
    int result = LZ4_decompress_safe(chunk.data, out, (int)chunk.size, (int)*size);
    *size = (size_t)result;
    return result >= 0;
}

size_t gang_hadoop_first_chunk_end(struct gang_slice start)
{
    const size_t both_sizes = 2 * (size_t)SIZE_BYTES;
    if (start.size == SIZE_BYTES && !gang_load_be32(start.data))
        return SIZE_BYTES; /* an empty file */
    if (start.size <= both_sizes || !gang_load_be32(start.data))
        return 0;
    size_t stored = gang_load_be32(start.data + SIZE_BYTES);
    return stored && stored <= LARGEST_CHUNK ? both_sizes + stored : 0;
}

/* Decompresses the next chunk, if the input holds all of it. */
static const char *take_chunk(struct blocks *blocks, struct gang_slice *in, unpack_chunk *unpack)
{
    while (!blocks->left && in->size >= SIZE_BYTES)
        blocks->left = gang_load_be32(gang_slice_take(in, SIZE_BYTES).data);
    if (in->size < SIZE_BYTES)
        return NULL;
    size_t stored = gang_load_be32(in->data);
    if (stored > LARGEST_CHUNK)
        return "a chunk is over the limit of 16 MiB";
    if (in->size < SIZE_BYTES + stored)
        return NULL;
    size_t size = GANG_MIN(blocks->left, LARGEST_CHUNK);
    char *room = gang_buffer_reserve(&blocks->pending, size);
    if (!room)
        return "out of memory";
    if (!unpack((struct gang_slice){in->data + SIZE_BYTES, stored}, room, &size))
        return "a chunk is damaged";
    gang_slice_take(in, SIZE_BYTES + stored);
    blocks->pending.size += size;
    blocks->left -= size;
    return NULL;
}

static const char *run(struct blocks *blocks, struct gang_flow *flow, unpack_chunk *unpack)
{
    struct gang_buffer *pending = &blocks->pending;
    const char *problem = pending->size ? NULL : take_chunk(blocks, &flow->in, unpack);
    size_t size = GANG_MIN(pending->size, flow->room);
    if (size) {
        memcpy(flow->out, pending->data, size);
        gang_buffer_consume(pending, size);
        flow->room -= size;
    }
    flow->is_within = blocks->left > 0;
    return problem;
}

static const char *run_snappy(void *state, struct gang_flow *flow)
{
    return run(state, flow, unpack_snappy);
}

static const char *run_lz4(void *state, struct gang_flow *flow)
{
    return run(state, flow, unpack_lz4);
}

static void *open_blocks(const char *name, struct gang_error *error)
{
    return gang_codec_allocate(sizeof(struct blocks), error);
}

static void close_blocks(void *state)
{
    struct blocks *blocks = state;
    gang_buffer_free(&blocks->pending);
    free(blocks);
}

const struct gang_codec gang_hadoop_snappy_codec = {open_blocks, run_snappy, close_blocks};
const struct gang_codec gang_hadoop_lz4_codec = {open_blocks, run_lz4, close_blocks};
