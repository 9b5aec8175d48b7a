/* Typed messages: what encoding writes, and what decoding refuses. */
#include "check.h"

#include "base/json.h"
#include "wire/messages.h"

static void expect_json(json_t *head, const char *expected)
{
    GANG_AUTO_BUFFER struct gang_buffer text = {0};
    gang_json_append(&text, head);
    json_decref(head);
    assert_string_equal(gang_buffer_text(&text), expected);
}

static void expect_refusal(const char *text, const char *reason)
{
    json_auto_t *head = json_loads(text, 0, NULL);
    struct gang_message message;
    struct gang_error error;
    assert_int_equal(gang_message_decode(head, &message, &error), -1);
    assert_int_equal(message.type, GANG_NO_MESSAGE);
    assert_string_equal(error.text, reason);
}

static void only_optional_fields_are_left_out(void **state)
{
    expect_json(GANG_MESSAGE(release), "{\"type\":\"release\"}");
    expect_json(GANG_MESSAGE(leave), "{\"type\":\"leave\",\"reason\":\"\",\"lost\":false}");
    expect_json(GANG_MESSAGE(agree, .key = "k"), "{\"type\":\"agree\",\"key\":\"k\"}");
    expect_json(GANG_MESSAGE(agree, .key = "k", .value = json_false(), .caller = 1LL << 40),
                "{\"type\":\"agree\",\"key\":\"k\",\"value\":false,\"caller\":1099511627776}");
    expect_json(GANG_MESSAGE(probe_target, .slot = 2), "{\"slot\":2,\"endpoints\":[]}");
}

static void embedded_fields_stand_among_the_others(void **state)
{
    json_t *head = GANG_MESSAGE(drained, .totals = {.steps = 3, .cpu_seconds = 0.5});
    struct gang_message message;
    assert_int_equal(
        gang_message_decode(head, &message, &(struct gang_error){.code = GANG_ERROR_SYSTEM}), 0);
    assert_float_equal(message.drained.totals.steps, 3, 0);
    expect_json(head, "{\"type\":\"drained\",\"leftovers\":0,\"steps\":3.0,\"cpu_seconds\":0.5,"
                      "\"peak_memory_bytes\":0}");
}

static void text_that_is_not_utf8_is_still_sent(void **state)
{
    expect_json(GANG_MESSAGE(stack, .text = "a\xffz"), "{\"type\":\"stack\",\"text\":\"a?z\"}");
}

static void a_bad_message_is_refused_with_its_fault(void **state)
{
    expect_refusal("[]", "no message has the type \"\"");
    expect_refusal("{\"type\":\"halt\"}", "no message has the type \"halt\"");
    expect_refusal("{\"type\":\"stop\",\"grace\":5}", "the message \"stop\" lacks \"grace_ms\"");
    expect_refusal("{\"type\":\"kill\",\"at_once\":1}",
                   "in the message \"kill\", \"at_once\" is not true or false");
    expect_refusal("{\"type\":\"blame\",\"rank\":4294967296}",
                   "in the message \"blame\", \"rank\" is not a 32-bit integer");
    expect_refusal("{\"type\":\"agreed\",\"caller\":1,\"hosts\":{}}",
                   "in the message \"agreed\", \"hosts\" is not an array");
}

static void null_is_absence_and_unknown_keys_are_ignored(void **state)
{
    json_auto_t *head =
        json_loads("{\"type\":\"agreed\",\"caller\":7,\"hosts\":null,\"new\":1}", 0, NULL);
    struct gang_message message;
    assert_int_equal(
        gang_message_decode(head, &message, &(struct gang_error){.code = GANG_ERROR_SYSTEM}), 0);
    assert_int_equal(message.agreed.caller, 7);
    assert_null(message.agreed.hosts);
}

static void expect_type(json_t *head, enum gang_message_type type)
{
    struct gang_message message;
    struct gang_error error;
    if (gang_message_decode(head, &message, &error) < 0)
        fail_msg("%s", error.text);
    assert_int_equal(message.type, type);
    json_decref(head);
}

static void every_message_decodes_as_its_own_type(void **state)
{
#define STRUCT(name, fields)
#define MESSAGE(type, name, fields) expect_type(GANG_MESSAGE(name), type);
#include "wire/messages.def"
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_optional_fields_are_left_out),
        cmocka_unit_test(embedded_fields_stand_among_the_others),
        cmocka_unit_test(text_that_is_not_utf8_is_still_sent),
        cmocka_unit_test(a_bad_message_is_refused_with_its_fault),
        cmocka_unit_test(null_is_absence_and_unknown_keys_are_ignored),
        cmocka_unit_test(every_message_decodes_as_its_own_type),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
