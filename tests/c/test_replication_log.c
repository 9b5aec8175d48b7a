/* A run's replication log, however it is cut. */
#include "check.h"

#include "base/file.h"
#include "base/memory.h"
#include "journal/replication_log.h"

#include <stdio.h>

/* As format 1 stores it. Its second record has what looks like the head of another. */
static const char replication_log[] = "gangline tape 1\n"
                                      "@journal.jsonl 0 3\n{}\n"
                                      "@logs/worker.0.0.log 0 14\n@logs/x 0 1\no|"
                                      "@journal.jsonl 0 3\n{}\n"
                                      "@logs/worker.0.0.log 14 2\na\n"
                                      "@journal.jsonl 3 100\n{\"unfinished";

static void it_plays_the_same_in_pieces_of_any_size(void **state)
{
    for (size_t step = 1; step < sizeof replication_log; step++) {
        char folder[] = "/tmp/tape-XXXXXX";
        assert_non_null(mkdtemp(folder));
        GANG_AUTO_BUFFER struct gang_buffer bytes = {0};
        struct gang_error error;
        for (size_t at = 0; at < sizeof replication_log - 1; at += step) {
            gang_buffer_append(&bytes, replication_log + at,
                               GANG_MIN(step, sizeof replication_log - 1 - at));
            assert_int_equal(gang_replication_log_play(&bytes, folder, &error), 0);
        }
        assert_string_equal(gang_file_peek(&bytes, folder, "journal.jsonl"), "{}\n");
        assert_string_equal(gang_file_peek(&bytes, folder, "logs/worker.0.0.log"),
                            "@logs/x 0 1\no|a\n");
        gang_folder_remove(folder);
    }
}

static void what_is_not_of_a_run_is_refused(void **state)
{
    const char *const cases[][2] = {
        {"gangline tape 2\n", "from a newer Gangline"},
        {"@../x 0 0\n", "damaged"},
        {"@logs/../x 0 0\n", "damaged"},
        {"@control 0 0\n", "damaged"},
        {"@logs/x -1 0\n", "damaged"},
        {"@logs/x 0 99999999\n", "damaged"},
        {"\n", "damaged"},
    };
    for (size_t i = 0; i < GANG_COUNT(cases); i++) {
        GANG_AUTO_BUFFER struct gang_buffer bytes = {0};
        struct gang_error error;
        gang_buffer_print(&bytes, "%s", cases[i][0]);
        assert_int_equal(gang_replication_log_play(&bytes, "/proc/nowhere", &error), -1);
        assert_contains(error.text, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_plays_the_same_in_pieces_of_any_size),
        cmocka_unit_test(what_is_not_of_a_run_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
