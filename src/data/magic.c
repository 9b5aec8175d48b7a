#include "data/magic.h"

#include "base/crc32c.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/hadoop_codec.h"

enum {
    ONE_CONTROL_IN = 100, /* bytes of a text, at most; of compressed data, one in 16 is one */
    LONGEST_CHARACTER = 4,
    ZLIB_HEADER = 0x78, /* deflate with a window of 32 KiB, as every writer has it */
};

struct signature {
    struct gang_slice magic;
    struct gang_file_kind kind;
    size_t offset; /* of the magic */
};

#define MAGIC(bytes) {bytes, sizeof(bytes) - 1}
#define REPACK "unpack it, or repack it with gzip or zstd"
#define CONVERT "save it as Parquet, CSV or TFRecord"
#define TABLE(format) .advice = "read it with gangline.data." format, .table_format = format

static const struct signature compressions[] = {
    {MAGIC("\x1f\x8b"), {"gzip", &gang_gzip_codec}},
    {MAGIC("\x28\xb5\x2f\xfd"), {"zstd", &gang_zstd_codec}},
    {MAGIC("\x50\x2a\x4d\x18"), {"zstd", &gang_zstd_codec}}, /* pzstd's skippable frame */
    {MAGIC("1AY&SY"), {"bzip2", &gang_bzip2_codec}, 4},
    {MAGIC("\x17rE8P\x90"), {"bzip2", &gang_bzip2_codec}, 4}, /* an empty one */
    {MAGIC("\3757zXZ\0"), {"xz", &gang_xz_codec}},
    {MAGIC("\x04\x22\x4d\x18"), {"LZ4", &gang_lz4_codec}},
};

static const struct signature byte_order_marks[] = {
    {MAGIC("\xff\xfe\0\0"), {"UTF-32"}},
    {MAGIC("\0\0\xfe\xff"), {"UTF-32"}},
    {MAGIC("\xff\xfe"), {"UTF-16"}},
    {MAGIC("\xfe\xff"), {"UTF-16"}},
};

/* Some of these magic numbers could start a text, so they count only with a control byte. */
static const struct signature binary_formats[] = {
    {MAGIC("PAR1"), {"a Parquet file", TABLE("parquet")}},
    {MAGIC("ORC"), {"an ORC file", TABLE("orc")}},
    {MAGIC("Obj\x01"), {"an Avro file", .advice = CONVERT}},
    {MAGIC("SEQ\x06"), {"a SequenceFile", .advice = CONVERT}},
    {MAGIC("RCF\x01"), {"an RCFile", .advice = CONVERT}},
    {MAGIC("ARROW1"), {"an Arrow or Feather file", TABLE("arrow")}},
    {MAGIC("\xff\xff\xff\xff"), {"an Arrow stream", TABLE("arrow")}},
    {MAGIC("\x89HDF"), {"an HDF5 file", .advice = CONVERT}},
    {MAGIC("\x93NUMPY"), {"a NumPy file", .advice = CONVERT}},
    {MAGIC("\x80\x04\x95"), {"a pickle", .advice = CONVERT}},
    {MAGIC("\x80\x05\x95"), {"a pickle", .advice = CONVERT}},
    {MAGIC("SQLite format 3"), {"an SQLite database", .advice = CONVERT}},
    {MAGIC("\xd0\xcf\x11\xe0"), {"an Excel or other Office file", .advice = "save it as CSV"}},
    {MAGIC("PK\x03\x04"), {"a zip or Excel file", .advice = "unpack it, or save it as CSV"}},
    {MAGIC("ustar"), {"a tar archive", .advice = "unpack it"}, 257},
    {MAGIC("7z\xbc\xaf"), {"a 7-Zip archive", .advice = "unpack it"}},
    {MAGIC("\x89LZO"), {"an LZO file", .advice = REPACK}},
    {MAGIC("\x1f\x9d"), {"a file of Unix's compress", .advice = REPACK}},
    {MAGIC("sNaPpY"), {"a framed Snappy file", .advice = REPACK}, 4},
    {MAGIC("\x82SNAPPY"), {"a snappy-java stream", .advice = REPACK}},
    {MAGIC("LZ4Block"), {"an lz4-java stream", .advice = REPACK}},
    {MAGIC("\x89PNG"), {"a PNG image", .advice = "give a pattern that leaves it out"}},
    {MAGIC("\xff\xd8\xff"), {"a JPEG image", .advice = "give a pattern that leaves it out"}},
    {MAGIC("%PDF-"), {"a PDF file", .advice = "give a pattern that leaves it out"}},
};

static const struct gang_file_kind *look_up(struct gang_slice start, const struct signature *table,
                                            size_t count)
{
    for (const struct signature *one = table; one < table + count; one++)
        if (start.size >= one->offset + one->magic.size &&
            memcmp(start.data + one->offset, one->magic.data, one->magic.size) == 0)
            return &one->kind;
    return NULL;
}

/* Text may have white space, a terminal's codes, the separators of Hive (1 to 3) and of ASCII (28
 * to 31), and the mark that ends a file in DOS. This counts the other bytes below a space. */
static size_t count_controls(struct gang_slice bytes)
{
    size_t count = 0;
    for (size_t i = 0; i < GANG_MIN(bytes.size, GANG_MAGIC_SIZE); i++) {
        uint8_t byte = (uint8_t)bytes.data[i];
        count += !byte || (byte >= 4 && byte <= 6) || (byte >= 14 && byte <= 25);
    }
    return count;
}

bool gang_magic_is_binary(struct gang_slice start)
{
    size_t size = GANG_MIN(start.size, GANG_MAGIC_SIZE);
    size_t controls = count_controls(start);
    if (!controls)
        return false;
    if (controls > 1 && controls * ONE_CONTROL_IN > size)
        return true;
    /* A stray NUL in a log is harmless, but not among bytes that are no UTF-8 either. */
    size_t cut_off = size < GANG_MAGIC_SIZE ? 0 : LONGEST_CHARACTER - 1;
    return gang_text_valid_length(start.data, size) + cut_off < size;
}

/* Whether a codec takes all of these bytes, and finds no fault. Unless `may_go_on`, they must also
 * end where a frame does. */
static bool decompresses(const struct gang_codec *codec, struct gang_slice bytes, bool may_go_on)
{
    struct gang_error ignored;
    void *state = codec->open(NULL, &ignored);
    if (!state)
        return false;
    char out[GANG_MAGIC_SIZE];
    struct gang_flow flow = {bytes, out};
    const char *problem = NULL;
    for (bool has_moved = true; has_moved && !problem;) {
        size_t before = flow.in.size;
        flow.room = sizeof out;
        problem = codec->run(state, &flow);
        has_moved = flow.in.size < before || flow.room < sizeof out;
    }
    codec->close(state);
    return !problem && !flow.in.size && (may_go_on || !flow.is_within);
}

/* Its two bytes of header can be text, as "x^" is. Then its data does not inflate for long, and has
 * no checksum at its end. One that is cut off or damaged is told from text as any binary file is.
 */
static bool is_zlib(struct gang_slice start)
{
    const uint8_t *header = (const uint8_t *)start.data;
    if (start.size < 2 || header[0] != ZLIB_HEADER || (header[0] << 8 | header[1]) % 31 != 0)
        return false;
    return decompresses(&gang_gzip_codec, start, start.size >= GANG_MAGIC_SIZE) ||
           gang_magic_is_binary(start);
}

const struct gang_file_kind *gang_magic_compression(struct gang_slice start)
{
    static const struct gang_file_kind zlib = {"zlib", &gang_gzip_codec};
    static const struct gang_file_kind hadoop[] = {{"Hadoop's Snappy", &gang_hadoop_snappy_codec},
                                                   {"Hadoop's LZ4", &gang_hadoop_lz4_codec}};
    const struct gang_file_kind *kind = look_up(start, compressions, GANG_COUNT(compressions));
    if (kind)
        return kind;
    if (is_zlib(start))
        return &zlib;
    size_t end = gang_hadoop_first_chunk_end(start);
    for (size_t i = 0; end && end <= start.size && i < GANG_COUNT(hadoop); i++)
        if (decompresses(hadoop[i].codec, (struct gang_slice){start.data, end}, true))
            return &hadoop[i];
    return NULL;
}

const char *gang_magic_encoding(struct gang_slice start)
{
    const struct gang_file_kind *kind =
        look_up(start, byte_order_marks, GANG_COUNT(byte_order_marks));
    return kind ? kind->name : NULL;
}

const struct gang_file_kind *gang_magic_binary_format(struct gang_slice start)
{
    const struct gang_file_kind *kind = look_up(start, binary_formats, GANG_COUNT(binary_formats));
    return kind && count_controls(start) ? kind : NULL;
}

bool gang_magic_is_tfrecord(struct gang_slice start)
{
    const size_t length_size = sizeof(uint64_t);
    if (start.size < length_size + sizeof(uint32_t))
        return false;
    return gang_crc32c_masked(start.data, length_size) == gang_load_le32(start.data + length_size);
}
