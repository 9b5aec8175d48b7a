/* The readers' vector code against plain code, and their C interface on sound and damaged files. */
#include "check.h"

#include "base/buffer.h"
#include "base/crc32c.h"
#include "base/memory.h"
#include "data/csv/integers.h"
#include "data/mapping.h"

#include <gangline/data.h>

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    ROWS = 500,
    LONGEST = 1100,
};

static void fill(char *text, size_t size, const char *alphabet, uint64_t *seed)
{
    for (size_t i = 0; i < size; i++)
        text[i] = alphabet[random_below(seed, (int)strlen(alphabet))];
}

static void every_simd_agrees_with_a_plain_loop(void **state)
{
    const struct gang_simd *simds[] = {&gang_portable_simd, gang_simd()};
    uint64_t seed = 1;
    for (size_t round = 0; round < 4000; round++) {
        size_t size = 1 + round % (LONGEST - 1), breaks = 0;
        GANG_AUTO_FREE char *text = malloc(size); /* no larger, so that ASan sees an overrun */
        fill(text, size, round % 3 ? "ab,\n\r\x0b" : "abcdefghijklm,\n\x8a\xac", &seed);
        uint64_t expected[LONGEST / 64 + 1] = {0};
        bool is_ascii = true;
        for (size_t i = 0; i < size; i++) {
            expected[i / 64] |= (uint64_t)(strchr(",\r\n", text[i]) != NULL) << i % 64;
            breaks +=
                text[i] == '\n' || (text[i] == '\r' && (i + 1 == size || text[i + 1] != '\n'));
            is_ascii = is_ascii && (uint8_t)text[i] < 0x80;
        }
        for (size_t i = 0; i < GANG_COUNT(simds); i++) {
            uint64_t marks[LONGEST / 64 + 1];
            simds[i]->mark(text, size, ',', marks);
            assert_memory_equal(marks, expected, (size / 64 + 1) * sizeof *marks);
            assert_int_equal(simds[i]->count_breaks(text, size), breaks);
            assert_int_equal(simds[i]->is_ascii(text, size), is_ascii);
        }
    }
}

static void long_runs_of_breaks_do_not_overflow_the_lanes(void **state)
{
    static char text[100000];
    memset(text, '\n', sizeof text);
    assert_int_equal(gang_simd()->count_breaks(text, sizeof text), sizeof text);
}

static void a_long_text_has_the_breaks_of_its_short_parts(void **state)
{
    static char text[100000];
    uint64_t seed = 2;
    fill(text, sizeof text, "ab\n\r", &seed);
    size_t breaks = 0;
    for (size_t at = 0; at < sizeof text; at += 100)
        breaks += gang_simd()->count_breaks(text + at, 100) -
                  (at && text[at - 1] == '\r' && text[at] == '\n');
    assert_int_equal(gang_simd()->count_breaks(text, sizeof text), breaks);
    assert_int_equal(gang_simd()->count_breaks("\n", 0), 0);
}

static void integers_agree_with_strtoll(void **state)
{
    uint64_t seed = 5;
    for (int round = 0; round < 3000; round++) {
        char text[32 * 24] = "";
        struct gang_cell cells[24];
        int64_t expected[24], quick[24], plain[24];
        size_t usual = 0;
        for (uint32_t i = 0; i < GANG_COUNT(cells); i++) {
            char *cell = text + 32 * (size_t)i + 16 * (size_t)!i, *end;
            uint32_t size = 1 + (uint32_t)random_below(&seed, i ? 16 : 15);
            fill(cell, size, random_below(&seed, 40) ? "0123456789" : "0189-/:\xb5", &seed);
            cells[i] = (struct gang_cell){(uint32_t)(cell - text), size};
            expected[i] = strtoll(cell, &end, 10);
            usual += usual == i && !*end && (cell[0] != '0' || size == 1);
        }
        assert_int_equal(gang_integers_parse(text, cells, 1, GANG_COUNT(cells), quick), usual);
        assert_int_equal(gang_integers_parse_portable(text, cells, 1, GANG_COUNT(cells), plain),
                         usual);
        assert_memory_equal(quick, expected, usual * sizeof *quick);
        assert_memory_equal(plain, expected, usual * sizeof *plain);
    }
}

static void both_checksums_agree_with_the_standard(void **state)
{
    assert_int_equal(gang_crc32c("123456789", 9), 0xe3069283);
    assert_int_equal(gang_crc32c_portable("123456789", 9), 0xe3069283);
    uint64_t seed = 2;
    for (size_t size = 1; size < 2000; size++) {
        GANG_AUTO_FREE char *bytes = malloc(size);
        fill(bytes, size,
             "\x01\x7f\x80\xff"
             "abc",
             &seed);
        assert_int_equal(gang_crc32c(bytes, size), gang_crc32c_portable(bytes, size));
    }
}

static void cut_short_and_look(struct gang_slice bytes, void *context)
{
    assert_int_equal(bytes.data[0], 'x');
    assert_int_equal(ftruncate(*(int *)context, 0), 0);
    assert_int_equal(((const volatile char *)bytes.data)[bytes.size - 1], 0);
}

static void a_file_cut_short_under_its_mapping_is_survived(void **state)
{
    GANG_AUTO_CLOSE int file = memfd_create("short", MFD_CLOEXEC);
    assert_int_equal(ftruncate(file, 1 << 20), 0);
    assert_int_equal(pwrite(file, "x", 1, 5000), 1);
    assert_false(gang_mapping_look(file, 5000, 500000, cut_short_and_look, &file));
}

static struct gang_dataset *open_bytes(int file, const struct gang_buffer *bytes,
                                       struct gang_data_options options, struct gang_error *error)
{
    assert_int_equal(write(file, bytes->data, bytes->size), bytes->size);
    GANG_AUTO_FREE char *path = gang_format("/proc/self/fd/%d", file);
    options.paths = (const char *[]){path};
    options.path_count = 1;
    return gang_dataset_open(&options, error);
}

/* Reads every shard of these bytes. Returns the sum of the first column, which is int64, or -1. */
static int64_t sum_shards(struct gang_buffer *bytes, struct gang_data_options options,
                          struct gang_pass pass, struct gang_error *error)
{
    GANG_AUTO_CLOSE int file = memfd_create("table", MFD_CLOEXEC);
    struct gang_dataset *dataset = open_bytes(file, bytes, options, error);
    uint64_t sum = 0;
    int result = dataset ? 0 : -1;
    for (; result == 0 && pass.shard.index < pass.shard.count; pass.shard.index++) {
        struct gang_reader *reader = gang_reader_open(dataset, &pass, error);
        struct gang_batch batch;
        for (result = -1; reader && (result = gang_reader_next(reader, &batch, error)) > 0;)
            for (size_t row = 0; row < batch.rows; row++)
                sum += ((const uint64_t *)batch.columns[0].data)[row];
        gang_reader_close(reader);
    }
    gang_dataset_close(dataset);
    return result < 0 ? -1 : (int64_t)(sum & INT64_MAX);
}

static void write_table(struct gang_buffer *table)
{
    gang_buffer_print(table, "id,score,note\r\n");
    for (int row = 1; row <= ROWS; row++)
        gang_buffer_print(table, "%d,%d.5e-3,%s\r\n", row, row,
                          row % 7 ? "plain" : "\"a \"\"b\"\",\nc\"");
}

static void append_checked(struct gang_buffer *file, const void *bytes, size_t size)
{
    uint32_t crc = gang_crc32c(bytes, size), masked = (crc >> 15 | crc << 17) + 0xa282ead8;
    gang_buffer_append(file, bytes, size);
    gang_buffer_append(file, &masked, sizeof masked);
}

/* Examples of one feature, "id". With a seed, some are damaged under a checksum that is right. */
static void write_examples(struct gang_buffer *file, uint64_t *seed)
{
    for (int row = 1; row <= ROWS; row++) {
        uint8_t example[] = {0x0a,
                             14,
                             0x0a,
                             12,
                             0x0a,
                             2,
                             'i',
                             'd',
                             0x12,
                             6,
                             0x1a,
                             4,
                             0x0a,
                             2,
                             (uint8_t)(row | 0x80),
                             (uint8_t)(row >> 7)};
        if (seed && random_below(seed, 100) == 0)
            example[random_below(seed, sizeof example)] = (uint8_t)next_random(seed);
        append_checked(file, &(uint64_t){sizeof example}, sizeof(uint64_t));
        append_checked(file, example, sizeof example);
    }
}

static const struct gang_column columns[] = {
    {"id", .type = GANG_COLUMN_INT64}, {"score"}, {"note"}};

static int64_t sum_somehow(struct gang_buffer *bytes, enum gang_data_format format, uint64_t *seed,
                           struct gang_error *error)
{
    const struct gang_data_options options = {
        format,
        .columns = columns,
        .column_count = format == GANG_DATA_CSV ? GANG_COUNT(columns) : 1,
        .split_by_scan = random_below(seed, 2),
        .skip_bad_rows = random_below(seed, 2),
        .buffer_size = (size_t)random_below(seed, 3000),
        .threads = 1 + random_below(seed, 3),
    };
    const struct gang_pass pass = {
        .shard.count = 1 + (size_t)random_below(seed, 5),
        .batch_size = 1 + (size_t)random_below(seed, 200),
        .shuffle = random_below(seed, 2),
    };
    return sum_shards(bytes, options, pass, error);
}

static void a_reserved_field_must_be_zero(void **state)
{
    GANG_AUTO_BUFFER struct gang_buffer table = {0};
    write_table(&table);
    for (int fault = 0; fault < 3; fault++) {
        const struct gang_column id = {"id", .type = GANG_COLUMN_INT64, .reserved[1] = fault == 0};
        const struct gang_data_options options = {GANG_DATA_CSV, .columns = &id, .column_count = 1,
                                                  .reserved[3] = fault == 1};
        const struct gang_pass pass = {
            .shard.count = 1, .batch_size = 1, .reserved[2] = fault == 2};
        struct gang_error error;
        assert_int_equal(sum_shards(&table, options, pass, &error), -1);
        assert_contains(error.text, "reserved field is not zero");
    }
}

static void shards_hold_every_row_once(void **state)
{
    GANG_AUTO_BUFFER struct gang_buffer table = {0};
    GANG_AUTO_BUFFER struct gang_buffer examples = {0};
    write_table(&table);
    write_examples(&examples, NULL);
    uint64_t seed = 3;
    for (int round = 0; round < 100; round++) {
        struct gang_error error = {GANG_ERROR_DATA, "and no error"};
        int64_t sum = round % 2 ? sum_somehow(&table, GANG_DATA_CSV, &seed, &error)
                                : sum_somehow(&examples, GANG_DATA_TFRECORD, &seed, &error);
        if (sum != ROWS * (ROWS + 1) / 2)
            fail_msg("round %d summed to %jd: %s", round, (intmax_t)sum, error.text);
    }
}

static void damaged_files_are_read_or_named(void **state)
{
    uint64_t seed = 4;
    int refusals = 0;
    for (int round = 0; round < 600; round++) {
        GANG_AUTO_BUFFER struct gang_buffer file = {0};
        if (round % 2)
            write_table(&file);
        else
            write_examples(&file, &seed);
        for (int flaws = random_below(&seed, 3); flaws > 0; flaws--)
            fill(file.data + random_below(&seed, (int)file.size), 1, "\",\n\r-e9#\xff", &seed);
        if (random_below(&seed, 4) == 0)
            file.size = 1 + (size_t)random_below(&seed, (int)file.size);
        struct gang_error error;
        if (sum_somehow(&file, round % 2 ? GANG_DATA_CSV : GANG_DATA_TFRECORD, &seed, &error) < 0) {
            assert_contains(error.text, "/proc/self/fd/");
            refusals++;
        }
    }
    assert_in_range(refusals, 100, 599);
}

static void a_dataset_tells_its_columns_and_its_warnings(void **state)
{
    GANG_AUTO_CLOSE int file = memfd_create("table", MFD_CLOEXEC);
    GANG_AUTO_BUFFER struct gang_buffer table = {0};
    gang_buffer_print(&table, "id,score,note,size\n");
    for (int row = 0; row < ROWS; row++)
        gang_buffer_print(&table, "%d,0.5,plain,%s\n", row, row == 7 ? "large" : "12");
    struct gang_error error;
    struct gang_dataset *dataset =
        open_bytes(file, &table, (struct gang_data_options){GANG_DATA_CSV}, &error);
    assert_non_null(dataset);

    size_t count;
    const struct gang_column *found = gang_dataset_columns(dataset, &count);
    assert_int_equal(count, 4);
    assert_string_equal(found[0].name, "id");
    assert_int_equal(found[0].type, GANG_COLUMN_INT64);
    assert_string_equal(found[3].name, "size");
    assert_int_equal(found[3].type, GANG_COLUMN_TEXT);
    assert_contains(gang_dataset_warnings(dataset), "\"large\"");
    gang_dataset_close(dataset);
}

static void a_count_and_a_pass_tally_the_same_rows(void **state)
{
    GANG_AUTO_CLOSE int file = memfd_create("table", MFD_CLOEXEC);
    GANG_AUTO_BUFFER struct gang_buffer table = {0};
    write_table(&table);
    gang_buffer_print(&table, "1,2,too,many\r\n,,\r\n");
    const struct gang_data_options options = {GANG_DATA_CSV, .skip_bad_rows = true,
                                              .skip_empty_rows = GANG_YES};
    struct gang_error error;
    struct gang_dataset *dataset = open_bytes(file, &table, options, &error);
    assert_non_null(dataset);
    struct gang_count *count = gang_count_start(dataset, &(struct gang_shard){0}, &error);
    struct gang_reader *reader =
        gang_reader_open(dataset, &(struct gang_pass){.batch_size = 64}, &error);
    assert_true(count && reader);
    gang_dataset_close(dataset); /* it lasts as long as those two */

    struct gang_tally tallies[2];
    assert_int_equal(gang_count_wait(count, 60000, &tallies[0], &error), 1);
    gang_count_close(count);
    assert_int_equal(tallies[0].of_bytes, table.size);
    for (struct gang_batch batch; gang_reader_next(reader, &batch, &error) > 0;)
        assert_in_range(batch.rows, 1, 64);
    gang_reader_tally(reader, &tallies[1]);
    gang_reader_close(reader);
    for (size_t i = 0; i < GANG_COUNT(tallies); i++) {
        assert_int_equal(tallies[i].records, ROWS);
        assert_int_equal(tallies[i].bad_rows, 1);
        assert_int_equal(tallies[i].hollow_rows, 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_simd_agrees_with_a_plain_loop),
        cmocka_unit_test(long_runs_of_breaks_do_not_overflow_the_lanes),
        cmocka_unit_test(a_long_text_has_the_breaks_of_its_short_parts),
        cmocka_unit_test(integers_agree_with_strtoll),
        cmocka_unit_test(both_checksums_agree_with_the_standard),
        cmocka_unit_test(a_file_cut_short_under_its_mapping_is_survived),
        cmocka_unit_test(a_reserved_field_must_be_zero),
        cmocka_unit_test(shards_hold_every_row_once),
        cmocka_unit_test(damaged_files_are_read_or_named),
        cmocka_unit_test(a_dataset_tells_its_columns_and_its_warnings),
        cmocka_unit_test(a_count_and_a_pass_tally_the_same_rows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
