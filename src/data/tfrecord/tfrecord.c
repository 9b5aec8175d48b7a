/* TFRecord's framing: a length of eight bytes, its checksum, the data, and its checksum. */
#include "base/crc32c.h"
#include "base/memory.h"
#include "data/formats.h"
#include "data/parse_error.h"
#include "data/tfrecord/example.h"

enum {
    LENGTH_SIZE = 8,
    HEAD_SIZE = 12,
    FRAME_SIZE = 16,
    LARGE_RECORD = 16 << 10,
};

static bool has_checksum(const char *data, size_t size)
{
    return gang_crc32c_masked(data, size) == gang_load_le32(data + size);
}

/* A record of no more than 4 GiB is known by four zeroes first, which is quicker. */
static bool seems_to_start(struct gang_slice bytes, size_t at)
{
    return gang_load_le32(bytes.data + at + 4) == 0 && has_checksum(bytes.data + at, LENGTH_SIZE);
}

/* A payload can hold records of its own. But their chain breaks where the payload ends, at the
 * checksum that follows it, while the chain of true records goes on to the end of the file. So the
 * guess is the first record whose chain does not break in these bytes. */
static struct gang_guess_result guess(const struct gang_dataset *dataset, struct gang_slice bytes,
                                      bool ends_file)
{
    for (size_t first = 0; first + HEAD_SIZE <= bytes.size; first++) {
        size_t at = first, last = first;
        while (at + HEAD_SIZE <= bytes.size && seems_to_start(bytes, at)) {
            last = at;
            at += FRAME_SIZE + gang_load_le64(bytes.data + at);
        }
        if (at > first && (ends_file ? at == bytes.size : at + HEAD_SIZE > bytes.size))
            return (struct gang_guess_result){first, ends_file};
        first = last;
    }
    return (struct gang_guess_result){SIZE_MAX};
}

static int learn(struct gang_dataset *dataset, const struct gang_data_options *options,
                 struct gang_prefix prefix, struct gang_error *error)
{
    struct gang_slice bytes = prefix.bytes;
    size_t records = 0;
    for (size_t at = 0, size; at + HEAD_SIZE <= bytes.size && seems_to_start(bytes, at);
         at += size) {
        size = FRAME_SIZE + gang_load_le64(bytes.data + at);
        dataset->record_size = (at + size) / ++records;
        struct gang_slice payload = {bytes.data + at + HEAD_SIZE,
                                     GANG_MIN(size, bytes.size - at) - HEAD_SIZE};
        if (size > LARGE_RECORD && guess(dataset, payload, false).position != SIZE_MAX)
            dataset->misleading_size = GANG_MAX(dataset->misleading_size, size);
    }
    gang_tfrecord(dataset)->has_features = options->column_count > 0;
    if (gang_tfrecord(dataset)->has_features)
        return gang_example_learn(dataset, options, error);
    return gang_dataset_add_column(
        dataset, &(struct gang_column){"record", .type = GANG_COLUMN_BYTES}, error);
}

static int take_record(struct gang_parse *parse, struct gang_slice record)
{
    struct gang_rows *rows = parse->rows;
    if (!has_checksum(record.data, record.size))
        return gang_parse_fail(parse, parse->used, "a record's data has a wrong checksum");
    if (!rows)
        return 0;
    if (!gang_tfrecord(parse->dataset)->has_features) {
        gang_lane_add_string(rows->lanes, record);
    } else if (gang_example_parse(parse, record) < 0) {
        gang_rows_truncate(rows, rows->count);
        return -1;
    }
    rows->count++;
    return 0;
}

static int parse_records(struct gang_parse *parse)
{
    struct gang_slice rest = parse->bytes;
    for (; rest.size >= HEAD_SIZE; parse->used = parse->bytes.size - rest.size) {
        if (!has_checksum(rest.data, LENGTH_SIZE))
            return gang_parse_fail(parse, parse->used,
                                   "a record's length has a wrong checksum; the file is damaged, "
                                   "or is not TFRecord");
        uint64_t size = gang_load_le64(rest.data);
        if (size > parse->dataset->record_limit)
            return gang_parse_fail_too_long(parse, parse->used);
        if (FRAME_SIZE + size > rest.size)
            break;
        const char *frame = gang_slice_take(&rest, FRAME_SIZE + size).data;
        if (take_record(parse, (struct gang_slice){frame + HEAD_SIZE, size}) == 0)
            parse->tally.records++;
        else if (parse->dataset->skips_bad_rows && parse->error.code == GANG_ERROR_DATA)
            parse->tally.bad_rows++;
        else
            return -1;
    }
    if (rest.size && parse->ending == GANG_ENDS_FILE)
        return gang_parse_fail(parse, parse->used, "the file is cut off, %s into a record",
                               gang_count_label((int64_t)rest.size, "byte").text);
    return 0;
}

const struct gang_format gang_tfrecord_format = {
    .state_size = sizeof(struct gang_tfrecord),
    .learn = learn,
    .guess = guess,
    .parse = parse_records,
};
