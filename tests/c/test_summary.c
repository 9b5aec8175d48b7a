/* A run's summary: whole where it fits, and thinned where it does not. */
#include "check.h"

#include "base/file.h"
#include "base/memory.h"
#include "journal/replication_log.h"
#include "journal/summary.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#define LOG "logs/worker.0.0.log"
#define FIRST "{\"event\":\"run\"}\n"
#define LAST "{\"event\":\"end\"}\n"

static char original[] = "/tmp/summary-XXXXXX", replica[] = "/tmp/replica-XXXXXX";
static struct gang_buffer output, journal;

static void put(const char *folder, const char *name, const char *bytes, size_t size)
{
    struct gang_replication_log_piece piece = {.bytes = bytes, .size = size};
    struct gang_error error;
    snprintf(piece.name, sizeof piece.name, "%s", name);
    assert_int_equal(gang_replication_log_put(&piece, folder, &error), 0);
}

static int make_run(void **state)
{
    unsigned noise = 1;
    gang_buffer_print(&journal, FIRST);
    for (int line = 0; line < 20000; line++) {
        gang_buffer_print(&output, "o|%d %u\n", line, noise = noise * 1103515245 + 12345);
        gang_buffer_print(&journal, "{\"event\":\"sample\",\"cpu\":%u}\n", noise);
    }
    gang_buffer_print(&journal, LAST);
    assert_non_null(mkdtemp(original));
    assert_non_null(mkdtemp(replica));
    put(original, LOG, output.data, output.size);
    put(original, "journal.jsonl", journal.data, journal.size);
    return 0;
}

static int remove_run(void **state)
{
    gang_buffer_free(&output);
    gang_buffer_free(&journal);
    gang_folder_remove(replica);
    return gang_folder_remove(original);
}

/* The replica has the first 100 bytes of the log already. */
static int pass_on(size_t most, size_t cut)
{
    GANG_AUTO_CLOSE int fd = memfd_create("log", 0);
    GANG_AUTO_BUFFER struct gang_buffer text = {0};
    struct gang_error error;
    dprintf(fd, "a line of something else\n");
    int result = gang_summary_write(fd, original, most, &error);
    lseek(fd, 0, SEEK_SET);
    assert_in_range(gang_buffer_read(&text, fd, 4 * most), 1, most * 4 / 3 + most / 100);
    gang_folder_remove(replica);
    put(replica, LOG, output.data, 100);
    put(replica, "journal.jsonl", FIRST, strlen(FIRST));
    assert_int_equal(gang_summary_play(text.data, text.size - cut, replica, &error), 0);
    return result;
}

static void one_that_fits_is_whole(void **state)
{
    GANG_AUTO_BUFFER struct gang_buffer text = {0};
    assert_int_equal(pass_on(1 << 20, 0), 0);
    assert_string_equal(gang_file_peek(&text, replica, LOG), gang_buffer_text(&output));
    assert_string_equal(gang_file_peek(&text, replica, "journal.jsonl"),
                        gang_buffer_text(&journal));
}

static void one_that_does_not_keeps_the_ends_and_says_so(void **state)
{
    GANG_AUTO_BUFFER struct gang_buffer text = {0};
    assert_int_equal(pass_on(20 << 10, 0), 1);
    const char *log = gang_file_peek(&text, replica, LOG);
    assert_memory_equal(log, output.data, 100);
    assert_contains(log + 100, "of the output is missing here\no|");
    assert_contains(log, "o|19999 ");
    const char *events = gang_file_peek(&text, replica, "journal.jsonl");
    assert_contains(events, FIRST "{\"event\":\"note\",\"text\":\"the cluster keeps 20 KiB");
    assert_contains(events, LAST);
}

static void one_that_is_cut_short_changes_nothing(void **state)
{
    GANG_AUTO_BUFFER struct gang_buffer text = {0};
    pass_on(1 << 20, 5);
    assert_string_equal(gang_file_peek(&text, replica, "journal.jsonl"), FIRST);
}

/* As format 1 stores it. */
static void a_stored_one_opens_and_a_newer_one_is_refused(void **state)
{
    static const char stored[] =
        "gangline summary 1\n=eJxzyMlPL9YvKNYzAEIgW8FAwZQrvyYjkwsAbWAHqQ==\ngangline summary "
        "ends\n";
    static const char newer[] = "gangline summary 2\n";
    GANG_AUTO_BUFFER struct gang_buffer text = {0};
    struct gang_error error;
    assert_int_equal(gang_summary_play(stored, strlen(stored), replica, &error), 0);
    assert_string_equal(gang_file_peek(&text, replica, "logs/ps.0.0.log"), "o|hi\n");
    assert_int_equal(gang_summary_play(newer, strlen(newer), replica, &error), -1);
    assert_contains(error.text, "from a newer Gangline");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_that_fits_is_whole),
        cmocka_unit_test(one_that_does_not_keeps_the_ends_and_says_so),
        cmocka_unit_test(one_that_is_cut_short_changes_nothing),
        cmocka_unit_test(a_stored_one_opens_and_a_newer_one_is_refused),
    };
    return cmocka_run_group_tests(tests, make_run, remove_run);
}
