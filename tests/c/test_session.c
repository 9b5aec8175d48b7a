/* The wire: what it lets through, and what it does not. */
#include "check.h"

#include "base/json.h"
#include "wire/session.h"

#include <sodium.h>

struct pair {
    struct gang_key secret;
    struct gang_session dialer, listener;
    struct gang_buffer up, down; /* towards the listener, and back */
    struct gang_error error;
};

static int listener_reads(struct pair *pair, struct gang_frame *message)
{
    *message = (struct gang_frame){0};
    return gang_session_read(&pair->listener, &pair->up, &pair->down, message, &pair->error);
}

static int shake(struct pair *pair, const struct gang_key *dialers_secret)
{
    struct gang_frame none;
    gang_session_open(&pair->dialer, GANG_DIALER, dialers_secret, &pair->up);
    gang_session_open(&pair->listener, GANG_LISTENER, &pair->secret, &pair->down);
    if (listener_reads(pair, &none) < 0)
        return -1;
    return gang_session_read(&pair->dialer, &pair->down, &pair->up, &none, &pair->error);
}

static void dialer_sends(struct pair *pair, const char *data)
{
    json_auto_t *head = json_pack("{ss}", "type", "greeting");
    gang_session_write(&pair->dialer, &(struct gang_frame){head, data, strlen(data)}, &pair->up);
}

static int set_up(void **state)
{
    struct pair *pair = *state = test_calloc(1, sizeof *pair);
    pair->secret = gang_key_random();
    return 0;
}

static int tear_down(void **state)
{
    struct pair *pair = *state;
    gang_buffer_free(&pair->up);
    gang_buffer_free(&pair->down);
    test_free(pair);
    return 0;
}

static void a_message_is_unreadable_on_its_way_and_whole_at_its_end(void **state)
{
    struct pair *pair = *state;
    struct gang_frame message;
    assert_int_equal(shake(pair, &pair->secret), 0);
    dialer_sends(pair, "the password");
    assert_null(memmem(pair->up.data, pair->up.size, "password", 8));
    assert_null(memmem(pair->up.data, pair->up.size, "greeting", 8));

    size_t whole = pair->up.size;
    for (pair->up.size = 0; pair->up.size < whole; pair->up.size++)
        assert_int_equal(listener_reads(pair, &message), 0);
    assert_int_equal(listener_reads(pair, &message), 1);
    assert_true(gang_json_is(message.head, "greeting"));
    assert_memory_equal(message.data, "the password", message.size);
    json_decref(message.head);
}

static void another_secret_gets_no_answer(void **state)
{
    struct pair *pair = *state;
    struct gang_key other = gang_key_random();
    assert_int_equal(shake(pair, &other), -1);
    assert_contains(pair->error.text, "does not know the job's secret");
    assert_int_equal(pair->down.size, 0);
}

static void no_flipped_bit_gets_through(void **state)
{
    struct pair *pair = *state;
    struct gang_frame message;
    for (size_t at = 0, size = 1; at < size; at++) {
        gang_buffer_clear(&pair->up);
        assert_int_equal(shake(pair, &pair->secret), 0);
        dialer_sends(pair, "data");
        size = pair->up.size;
        pair->up.data[at] ^= 1;
        assert_int_not_equal(listener_reads(pair, &message), 1);
    }
}

static void a_frame_cannot_be_repeated(void **state)
{
    struct pair *pair = *state;
    struct gang_frame message;
    GANG_AUTO_BUFFER struct gang_buffer recording = {0};
    assert_int_equal(shake(pair, &pair->secret), 0);
    dialer_sends(pair, "kill");
    gang_buffer_append(&recording, pair->up.data, pair->up.size);
    assert_int_equal(listener_reads(pair, &message), 1);
    json_decref(message.head);
    gang_buffer_append(&pair->up, recording.data, recording.size);
    assert_int_equal(listener_reads(pair, &message), -1);
}

static void a_conversation_cannot_be_replayed(void **state)
{
    struct pair *pair = *state;
    struct gang_frame message;
    GANG_AUTO_BUFFER struct gang_buffer recording = {0};
    gang_session_open(&pair->dialer, GANG_DIALER, &pair->secret, &pair->up);
    gang_buffer_append(&recording, pair->up.data, pair->up.size);
    gang_session_open(&pair->listener, GANG_LISTENER, &pair->secret, &pair->down);
    assert_int_equal(listener_reads(pair, &message), 0);
    assert_int_equal(
        gang_session_read(&pair->dialer, &pair->down, &pair->up, &message, &pair->error), 0);
    dialer_sends(pair, "kill");
    gang_buffer_append(&recording, pair->up.data, pair->up.size);

    gang_session_open(&pair->listener, GANG_LISTENER, &pair->secret, &pair->down);
    assert_int_equal(
        gang_session_read(&pair->listener, &recording, &pair->down, &message, &pair->error), -1);
    assert_contains(pair->error.text, "altered");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_message_is_unreadable_on_its_way_and_whole_at_its_end),
        TEST(another_secret_gets_no_answer),
        TEST(no_flipped_bit_gets_through),
        TEST(a_frame_cannot_be_repeated),
        TEST(a_conversation_cannot_be_replayed),
    };
    return sodium_init() < 0 ? 1 : cmocka_run_group_tests(tests, NULL, NULL);
}
