/* What kind of file some bytes start, by their magic number or by trying to decompress them. A
 * file's name plays no part. */
#pragma once

#include "data/codec.h"

enum {
    GANG_MAGIC_SIZE = 16 << 10 /* how much of a file's start these look at */
};

struct gang_file_kind {
    const char *name;
    const struct gang_codec *codec; /* or NULL, if we cannot read it */
    const char *advice;             /* what to do then */
    const char *table_format;       /* the function of gangline.data that reads it, or NULL */
};

/* The compression of a file that starts with these bytes, or NULL. Hadoop's is known only if they
 * reach to gang_hadoop_first_chunk_end. */
const struct gang_file_kind *gang_magic_compression(struct gang_slice start);

/* The encoding that a byte-order mark names, unless that is UTF-8; or NULL. */
const char *gang_magic_encoding(struct gang_slice start);

/* A binary format that we know by name and cannot read, or NULL. */
const struct gang_file_kind *gang_magic_binary_format(struct gang_slice start);

/* Whether these bytes have more control bytes than text does. */
bool gang_magic_is_binary(struct gang_slice start);

/* Whether these bytes start as a TFRecord does: with a length of eight bytes and its checksum. */
bool gang_magic_is_tfrecord(struct gang_slice start);
