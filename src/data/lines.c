/* The format in which each line is a record. */
#include "data/formats.h"

#include "base/memory.h"
#include "data/dataset.h"
#include "data/parse_error.h"
#include "data/plain_text.h"
#include "data/simd.h"

static int learn(struct gang_dataset *dataset, const struct gang_data_options *options,
                 struct gang_prefix prefix, struct gang_error *error)
{
    const struct gang_column line = {"line", .type = dataset->keeps_bytes ? GANG_COLUMN_BYTES
                                                                          : GANG_COLUMN_TEXT};
    return gang_dataset_add_column(dataset, &line, error);
}

static struct gang_guess_result guess(const struct gang_dataset *dataset, struct gang_slice bytes,
                                      bool ends_file)
{
    return (struct gang_guess_result){gang_lines_next(bytes, ends_file), true};
}

/* The size of the lines that are known to be whole. */
static size_t whole_size(const struct gang_parse *parse)
{
    const char *data = parse->bytes.data;
    size_t size = parse->bytes.size;
    if (parse->ending != GANG_ENDS_ANYWHERE)
        return size;
    size -= size && data[size - 1] == '\r'; /* its LF may follow */
    const char *feed = memrchr(data, '\n', size);
    size_t whole = feed ? (size_t)(feed + 1 - data) : 0;
    const char *later = memrchr(data + whole, '\r', size - whole);
    return later ? (size_t)(later + 1 - data) : whole;
}

static int take_lines(struct gang_parse *parse)
{
    const struct gang_dataset *dataset = parse->dataset;
    const char *data = parse->bytes.data;
    size_t size = parse->used;
    size_t valid = dataset->keeps_bytes || !parse->rows ? size : gang_scan_utf8(data, size);
    struct gang_marks marks;
    if (!gang_marks_make(&marks, parse->scratch, data, size, "\n"))
        return gang_fail_memory(&parse->error);
    for (size_t start = 0, end; start < size; start = end + 1) {
        end = gang_marks_take(&marks);
        if (end - start > dataset->record_limit)
            return gang_parse_fail_too_long(parse, start);
        if (valid < end && !dataset->skips_bad_rows)
            return gang_parse_fail_encoding(parse, valid, data[valid]);
        parse->tally.records += valid >= end;
        if (valid < end) {
            parse->tally.bad_rows++;
            valid = end + gang_scan_utf8(data + end, size - end);
        } else if (parse->rows) {
            gang_lane_add_string(parse->rows->lanes,
                                 (struct gang_slice){data + start, end - start});
            parse->rows->count++;
        }
        if (end + 1 < size && data[end] == '\r' && data[end + 1] == '\n')
            end = gang_marks_take(&marks);
    }
    return 0;
}

static int parse_lines(struct gang_parse *parse)
{
    const char *data = parse->bytes.data;
    size_t size = parse->used = whole_size(parse);
    if (parse->rows || size > parse->dataset->record_limit)
        return take_lines(parse);
    bool lacks_break = size && data[size - 1] != '\n' && data[size - 1] != '\r';
    parse->tally.records += gang_simd()->count_breaks(data, size) + lacks_break;
    return 0;
}

const struct gang_format gang_lines_format = {
    .is_text = true,
    .guesses_exactly = true,
    .counts_quickly = true,
    .learn = learn,
    .guess = guess,
    .parse = parse_lines,
};
