/* The decompressors and the converter of encodings, behind one table. Each wraps a library. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

/* One call's work: a codec takes what it can from `in`, and writes up to `room` bytes at `out`. */
struct gang_flow {
    struct gang_slice in;
    char *out;
    size_t room;    /* the codec lowers it by what it wrote */
    bool is_within; /* a frame, so that the input may not end here; kept from call to call */
};

struct gang_codec {
    /* Returns the codec's state. `name` is the encoding, for gang_iconv_codec. */
    void *(*open)(const char *name, struct gang_error *error);
    /* Returns NULL, or what is wrong with the input. */
    const char *(*run)(void *state, struct gang_flow *flow);
    void (*close)(void *state);
};

/* Each decompressor reads files that were joined end to end. gang_gzip_codec also reads zlib. */
extern const struct gang_codec gang_gzip_codec, gang_zstd_codec, gang_bzip2_codec, gang_xz_codec,
    gang_lz4_codec, gang_iconv_codec;

/* For a codec's `open`: `size` bytes of zeroes, or NULL. */
void *gang_codec_allocate(size_t size, struct gang_error *error);
