/* Snappy and LZ4 as Hadoop and Spark write them, which is not as their own tools do.
 *
 * A file is a series of blocks. A block is its decompressed size, and then chunks until that size
 * is reached. A chunk is its stored size, and then one raw Snappy or LZ4 block. Each size is four
 * bytes, big-endian. There is no magic number and no checksum. */
#pragma once

#include "data/codec.h"

extern const struct gang_codec gang_hadoop_snappy_codec, gang_hadoop_lz4_codec;

/* How many bytes hold the first chunk, of a file that starts with these; or 0 if it cannot be in
 * this format. */
size_t gang_hadoop_first_chunk_end(struct gang_slice start);
