#include "data/codec.h"

#include "base/memory.h"

#include <bzlib.h>
#include <iconv.h>
#include <lz4frame.h>
#include <lzma.h>
#include <zstd.h>

#define ZLIB_CONST
#include <zlib.h>

enum {
    GZIP_OR_ZLIB = 32 + MAX_WBITS,
    MOST_XZ_MEMORY = 512 << 20, /* `xz -9` needs 65 MiB */
};

static const char out_of_memory[] = "out of memory";

void *gang_codec_allocate(size_t size, struct gang_error *error)
{
    void *state = calloc(1, size);
    if (!state)
        gang_fail_memory(error);
    return state;
}

/* Passes the zeroes that may pad one frame from the next. Returns whether a frame has begun, or
 * begins now. */
static bool find_frame(struct gang_flow *flow)
{
    while (!flow->is_within && flow->in.size && !flow->in.data[0])
        gang_slice_take(&flow->in, 1);
    return flow->is_within || flow->in.size;
}

/* Records what a library has left of the input and of the room. */
static void leave(struct gang_flow *flow, size_t input, size_t room)
{
    gang_slice_take(&flow->in, flow->in.size - input);
    flow->room = room;
}

static void *open_gzip(const char *name, struct gang_error *error)
{
    z_stream *zlib = calloc(1, sizeof *zlib);
    if (zlib && inflateInit2(zlib, GZIP_OR_ZLIB) == Z_OK)
        return zlib;
    free(zlib);
    gang_fail_memory(error);
    return NULL;
}

static const char *run_gzip(void *state, struct gang_flow *flow)
{
    z_stream *zlib = state;
    if (!find_frame(flow))
        return NULL;
    zlib->next_in = (const Bytef *)flow->in.data;
    zlib->avail_in = (uInt)flow->in.size;
    zlib->next_out = (Bytef *)flow->out;
    zlib->avail_out = (uInt)flow->room;
    int result = inflate(zlib, Z_NO_FLUSH);
    leave(flow, zlib->avail_in, zlib->avail_out);
    flow->is_within = result != Z_STREAM_END;
    if (result == Z_STREAM_END)
        inflateReset(zlib);
    else if (result != Z_OK && result != Z_BUF_ERROR)
        return zlib->msg ? zlib->msg : zError(result);
    return NULL;
}

static void close_gzip(void *state)
{
    inflateEnd(state);
    free(state);
}

const struct gang_codec gang_gzip_codec = {open_gzip, run_gzip, close_gzip};

static void *open_zstd(const char *name, struct gang_error *error)
{
    ZSTD_DStream *zstd = ZSTD_createDStream();
    if (!zstd)
        gang_fail_memory(error);
    return zstd;
}

static const char *run_zstd(void *state, struct gang_flow *flow)
{
    ZSTD_inBuffer in = {flow->in.data, flow->in.size};
    ZSTD_outBuffer out = {flow->out, flow->room};
    size_t result = ZSTD_decompressStream(state, &out, &in);
    leave(flow, in.size - in.pos, out.size - out.pos);
    if (in.pos || out.pos)
        flow->is_within = result != 0;
    return ZSTD_isError(result) ? ZSTD_getErrorName(result) : NULL;
}

static void close_zstd(void *state)
{
    ZSTD_freeDStream(state);
}

const struct gang_codec gang_zstd_codec = {open_zstd, run_zstd, close_zstd};

/* Distributions build libbz2's archive to refer to the standard streams in a way that a shared
 * library may not, so the build renames them to these. Decompressing quietly uses neither. */
void *gang_bzip2_stdout, *gang_bzip2_stderr; /* NOLINT(misc-use-internal-linkage) */

static void *open_bzip2(const char *name, struct gang_error *error)
{
    return gang_codec_allocate(sizeof(bz_stream), error);
}

static const char *run_bzip2(void *state, struct gang_flow *flow)
{
    bz_stream *bzip2 = state;
    if (!find_frame(flow))
        return NULL;
    if (!flow->is_within && BZ2_bzDecompressInit(bzip2, 0, 0) != BZ_OK)
        return out_of_memory;
    bzip2->next_in = (char *)flow->in.data;
    bzip2->avail_in = (unsigned)flow->in.size;
    bzip2->next_out = flow->out;
    bzip2->avail_out = (unsigned)flow->room;
    int result = BZ2_bzDecompress(bzip2);
    leave(flow, bzip2->avail_in, bzip2->avail_out);
    flow->is_within = result != BZ_STREAM_END;
    if (result == BZ_STREAM_END)
        BZ2_bzDecompressEnd(bzip2);
    else if (result != BZ_OK)
        return result == BZ_MEM_ERROR ? out_of_memory : "its data is damaged";
    return NULL;
}

static void close_bzip2(void *state)
{
    BZ2_bzDecompressEnd(state);
    free(state);
}

const struct gang_codec gang_bzip2_codec = {open_bzip2, run_bzip2, close_bzip2};

static void *open_xz(const char *name, struct gang_error *error)
{
    return gang_codec_allocate(sizeof(lzma_stream), error);
}

static const char *run_xz(void *state, struct gang_flow *flow)
{
    lzma_stream *xz = state;
    if (!find_frame(flow))
        return NULL;
    if (!flow->is_within && lzma_stream_decoder(xz, MOST_XZ_MEMORY, 0) != LZMA_OK)
        return out_of_memory;
    xz->next_in = (const uint8_t *)flow->in.data;
    xz->avail_in = flow->in.size;
    xz->next_out = (uint8_t *)flow->out;
    xz->avail_out = flow->room;
    lzma_ret result = lzma_code(xz, LZMA_RUN);
    leave(flow, xz->avail_in, xz->avail_out);
    flow->is_within = result != LZMA_STREAM_END;
    if (result == LZMA_OK || result == LZMA_STREAM_END || result == LZMA_BUF_ERROR)
        return NULL;
    if (result == LZMA_MEMLIMIT_ERROR)
        return "its dictionary is over the limit of 512 MiB";
    return result == LZMA_MEM_ERROR ? out_of_memory : "its data is damaged";
}

static void close_xz(void *state)
{
    lzma_end(state);
    free(state);
}

const struct gang_codec gang_xz_codec = {open_xz, run_xz, close_xz};

static void *open_lz4(const char *name, struct gang_error *error)
{
    LZ4F_dctx *lz4 = NULL;
    if (LZ4F_isError(LZ4F_createDecompressionContext(&lz4, LZ4F_VERSION)))
        gang_fail_memory(error);
    return lz4;
}

static const char *run_lz4(void *state, struct gang_flow *flow)
{
    size_t taken = flow->in.size, given = flow->room;
    if (!taken && !flow->is_within)
        return NULL;
    size_t result = LZ4F_decompress(state, flow->out, &given, flow->in.data, &taken, NULL);
    if (LZ4F_isError(result))
        return LZ4F_getErrorName(result);
    leave(flow, flow->in.size - taken, flow->room - given);
    flow->is_within = result != 0;
    return NULL;
}

static void close_lz4(void *state)
{
    LZ4F_freeDecompressionContext(state);
}

const struct gang_codec gang_lz4_codec = {open_lz4, run_lz4, close_lz4};

static void *open_iconv(const char *name, struct gang_error *error)
{
    iconv_t converter = iconv_open("UTF-8", name);
    if ((intptr_t)converter != -1)
        return converter;
    gang_fail_as(error, GANG_ERROR_ARGUMENT,
                 "this machine's iconv does not know the encoding \"%s\"", name);
    return NULL;
}

static const char *run_iconv(void *state, struct gang_flow *flow)
{
    if (!flow->in.size)
        return NULL;
    size_t result = iconv(state, (char **)&flow->in.data, &flow->in.size, &flow->out, &flow->room);
    return result == (size_t)-1 && errno == EILSEQ ? "there is no such character" : NULL;
}

static void close_iconv(void *state)
{
    iconv_close(state);
}

const struct gang_codec gang_iconv_codec = {open_iconv, run_iconv, close_iconv};
