/* What an agent sends to a new coordinator of its task's log. */
#include "check.h"

#include "agent/transcript.h"
#include "base/json.h"
#include "base/memory.h"

#include <string.h>

enum {
    LINE = 1 << 10,
    LINES_IN_MIB = 1 << 10,
};

static void print_lines(struct gang_transcript *transcript, int count, bool may_be_unheard)
{
    char line[LINE];
    memset(line, 'o', sizeof line);
    line[LINE - 1] = '\n';
    json_auto_t *head = GANG_MESSAGE(output);
    for (int i = 0; i < count; i++)
        gang_transcript_note_report(transcript, &(struct gang_frame){head, line, sizeof line},
                                    may_be_unheard);
}

static void receive(void *owner, const struct gang_frame *frame)
{
    gang_buffer_append(owner, frame->data, frame->size);
    json_decref(frame->head);
}

/* Completes a coordinator's copy of the log, of which only the size matters beforehand. */
static void complete(struct gang_transcript *transcript, size_t known, struct gang_buffer *rest)
{
    gang_buffer_clear(rest);
    const struct gang_message_adopted adopted = {.task = "worker:0", .log_bytes = (int64_t)known};
    gang_transcript_replay(transcript, &adopted, receive, rest);
}

static void a_log_goes_on_from_the_very_byte(void **state)
{
    struct gang_transcript *transcript = gang_transcript_create();
    GANG_AUTO_BUFFER struct gang_buffer rest = {0};
    print_lines(transcript, 10 * LINES_IN_MIB, false);
    print_lines(transcript, 10 * LINES_IN_MIB, true);
    assert_false(gang_transcript_is_full(transcript));
    complete(transcript, (9 << 20) + 5, &rest);
    assert_int_equal(rest.size, (11 << 20) - 5);
    print_lines(transcript, 3 * LINES_IN_MIB, true);
    assert_true(gang_transcript_is_full(transcript));
    gang_transcript_destroy(transcript);
}

static void a_gap_is_marked_and_does_not_shift_the_next_failover(void **state)
{
    struct gang_transcript *transcript = gang_transcript_create();
    GANG_AUTO_BUFFER struct gang_buffer rest = {0};
    print_lines(transcript, 6 * LINES_IN_MIB, false);
    complete(transcript, 1 << 20, &rest);
    assert_non_null(strstr(gang_buffer_text(&rest), "about 1 MiB of the output was lost"));
    size_t known = (1 << 20) + rest.size;
    print_lines(transcript, 2, false);
    complete(transcript, known, &rest);
    assert_int_equal(rest.size, 2 * LINE);
    gang_transcript_destroy(transcript);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_log_goes_on_from_the_very_byte),
        cmocka_unit_test(a_gap_is_marked_and_does_not_shift_the_next_failover),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
