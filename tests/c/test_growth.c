/* How the core shrinks and grows an elastic gang. */
#include "check.h"
#include "rig.h"

#include "base/json.h"
#include "base/memory.h"

#include <string.h>

#define ELASTIC(restarts, least)                                                                   \
    "{command: x, restarts: " #restarts ", roles: {worker: {replicas: 3, min_replicas: " #least    \
    "}}}"

static void stand(struct rig *rig, int slot, struct gang_message_standing standing)
{
    rig_say(rig, slot, gang_message_encode_standing(standing));
}

static void rejoin(struct rig *rig, int slot)
{
    rig_say(rig, slot, GANG_MESSAGE(leave));
    rig_say(rig, slot, GANG_MESSAGE(join));
}

static void expect_json(const json_t *value, const char *text)
{
    GANG_AUTO_FREE char *dumped = json_dumps(value, JSON_COMPACT);
    assert_string_equal(dumped, text);
}

static void expect_members(struct rig *rig, int slot, const char *ranks, const char *coming)
{
    const struct gang_message *list = rig_take(rig, GANG_MESSAGE_MEMBERS, slot);
    assert_non_null(list);
    expect_json(list->members.ranks, ranks);
    expect_json(list->members.coming, coming);
}

/* The first `count` slots come, and their tasks form a generation under `distribute`. */
static void start(struct rig *rig, const char *job_file, int count)
{
    rig_open(rig, job_file);
    for (int slot = 0; slot < count; slot++)
        rig_hello(rig, slot, "a");
    if (count < 3)
        assert_true(rig_tick(rig));
    for (int slot = 0; slot < count; slot++) {
        assert_non_null(rig_take(rig, GANG_MESSAGE_START, slot));
        stand(rig, slot, (struct gang_message_standing){0});
        rig_say(rig, slot, GANG_MESSAGE(join));
    }
    for (int slot = 0; slot < count; slot++)
        assert_non_null(rig_take(rig, GANG_MESSAGE_MEMBERS, slot));
}

static void answer_probe(struct rig *rig, int slot, const char *results)
{
    const struct gang_message *probe = rig_take(rig, GANG_MESSAGE_PROBE, slot);
    assert_non_null(probe);
    json_auto_t *parsed = json_loads(results, 0, NULL);
    rig_say(rig, slot, GANG_MESSAGE(probed, .round = probe->probe.round, .results = parsed));
}

static void a_gang_starts_small_and_takes_in_another_host(void **state)
{
    RIG(rig);
    start(&rig, ELASTIC(0, 2), 2);
    rig_hello(&rig, 2, "b");
    assert_null(rig_take(&rig, GANG_MESSAGE_START, 2));
    answer_probe(&rig, 0, "[[], [\"no answer\", true]]");
    answer_probe(&rig, 2, "[[true], []]");
    const struct gang_message_start *order = &rig_take(&rig, GANG_MESSAGE_START, 2)->start;
    assert_string_equal(order->membership.address, "b");
    assert_string_equal(gang_json_text(order->env, "GANGLINE_RECOVERY"), "late");
    assert_string_equal(gang_json_text(order->env, "GROUP_RANK"), "1");

    rig_say(&rig, 2, GANG_MESSAGE(join));
    assert_non_null(rig_take(&rig, GANG_MESSAGE_NEWCOMER, 0));
    rejoin(&rig, 0);
    rejoin(&rig, 1);
    expect_members(&rig, 2, "[0,1,2]", "[]");
}

static void a_host_that_cannot_be_reached_is_done_without(void **state)
{
    RIG(rig);
    start(&rig, ELASTIC(0, 2), 2);
    rig_hello(&rig, 2, "b");
    while (!rig_take(&rig, GANG_MESSAGE_RELEASE, 2)) {
        answer_probe(&rig, 0, "[[], [\"no answer\", \"no answer\"]]");
        answer_probe(&rig, 2, "[[true], []]");
        rig_tick(&rig);
    }
    assert_non_null(strstr(gang_json_text(rig_last(&rig, "note"), "text"), "going on with 2"));
    rig_finish_task(&rig, 0, 0, false);
    rig_finish_task(&rig, 1, 0, false);
    assert_string_equal(gang_json_text(rig_run_down(&rig), "state"), "succeeded");
}

static void survivors_go_on_and_a_preempted_slot_is_replaced_for_free(void **state)
{
    RIG(rig);
    start(&rig, ELASTIC(0, 1), 3);
    rig_end_slot(&rig, 0, true);
    assert_true(rig_took(&rig, GANG_ACTION_START_SLOT, 3));
    rejoin(&rig, 1);
    rejoin(&rig, 2);
    expect_members(&rig, 1, "[1,2]", "[0]");
    assert_null(rig_take(&rig, GANG_MESSAGE_STOP, 1));

    rig_hello(&rig, 3, "a");
    rig_say(&rig, 3, GANG_MESSAGE(join));
    rejoin(&rig, 1);
    rejoin(&rig, 2);
    expect_members(&rig, 3, "[0,1,2]", "[]");
}

static void a_rank_that_is_needed_is_waited_for_until_the_start_timeout(void **state)
{
    RIG(rig);
    start(&rig, ELASTIC(1, 1), 3);
    rig_end_slot(&rig, 2, false);
    json_auto_t *needs = json_pack("[i]", 2);
    for (int slot = 0; slot < 2; slot++) {
        stand(&rig, slot, (struct gang_message_standing){.needs = needs});
        rejoin(&rig, slot);
    }
    assert_null(rig_take(&rig, GANG_MESSAGE_MEMBERS, 0));
    while (!rig_take(&rig, GANG_MESSAGE_STOP, 0))
        assert_true(rig_tick(&rig));
    assert_true(rig_take(&rig, GANG_MESSAGE_MEMBERS, 0)->members.is_ending);
    const char *message = gang_json_text(rig_run_down(&rig), "message");
    assert_non_null(strstr(message, "(timeouts.start) waiting for worker:2"));
}

static void a_script_that_fails_by_itself_stops_the_gang(void **state)
{
    RIG(rig);
    start(&rig, ELASTIC(0, 1), 3);
    stand(&rig, 1, (struct gang_message_standing){.quits = true});
    rig_finish_task(&rig, 1, 1, false);
    rejoin(&rig, 0);
    rejoin(&rig, 2);
    assert_true(rig_take(&rig, GANG_MESSAGE_MEMBERS, 0)->members.is_spoiled);
    assert_string_equal(gang_json_text(rig_run_down(&rig), "failed_task"), "worker:1");
}

static void the_gang_restarts_if_it_finishes_before_rank_0_is_back(void **state)
{
    RIG(rig);
    start(&rig, ELASTIC(1, 1), 3);
    rig_finish_task(&rig, 0, 137, false);
    assert_non_null(rig_take(&rig, GANG_MESSAGE_START, 0));
    rig_finish_task(&rig, 1, 0, false);
    rig_finish_task(&rig, 2, 143, true);
    rig_finish_task(&rig, 0, 143, true);
    for (int slot = 0; slot < 3; slot++) {
        assert_int_equal(rig_take(&rig, GANG_MESSAGE_START, slot)->start.attempt, 2);
        rig_finish_task(&rig, slot, 0, false);
    }
    assert_string_equal(gang_json_text(rig_run_down(&rig), "state"), "succeeded");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_gang_starts_small_and_takes_in_another_host),
        cmocka_unit_test(a_host_that_cannot_be_reached_is_done_without),
        cmocka_unit_test(survivors_go_on_and_a_preempted_slot_is_replaced_for_free),
        cmocka_unit_test(a_rank_that_is_needed_is_waited_for_until_the_start_timeout),
        cmocka_unit_test(a_script_that_fails_by_itself_stops_the_gang),
        cmocka_unit_test(the_gang_restarts_if_it_finishes_before_rank_0_is_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
