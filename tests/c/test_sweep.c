/* The core's decisions in a sweep, one schedule at a time. */
#include "check.h"
#include "rig.h"

#include "base/json.h"
#include "base/memory.h"
#include "spec/sweep.h"

static const char two_slots[] = "{command: x, roles: {worker: {replicas: 2}}}";

static void expect_start(struct rig *rig, int slot, const char *task)
{
    const struct gang_message *order = rig_take(rig, GANG_MESSAGE_START, slot);
    assert_string_equal(order->start.task, task);
    rig_say(rig, slot, GANG_MESSAGE(started));
}

static void a_late_slot_joins_in_and_a_spare_one_is_given_back(void **state)
{
    RIG(rig);
    rig_open_sweep(&rig, "{command: x, roles: {worker: {replicas: 3}}}", gang_sweep_create(), 3);
    rig_hello(&rig, 1, "a");
    expect_start(&rig, 1, "trial:0");
    rig_finish_task(&rig, 1, 0, false);
    expect_start(&rig, 1, "trial:1");
    assert_false(rig_took(&rig, GANG_ACTION_STOP_SLOT, 0));
    rig_hello(&rig, 2, "b");
    expect_start(&rig, 2, "trial:2");
    assert_true(rig_took(&rig, GANG_ACTION_STOP_SLOT, 0));
    rig_finish_task(&rig, 2, 0, false);
    assert_non_null(rig_take(&rig, GANG_MESSAGE_RELEASE, 2));
}

static void a_trial_that_keeps_losing_its_slot_fails_alone(void **state)
{
    RIG(rig);
    rig_open_sweep(&rig, "{command: x}", gang_sweep_create(), 2);
    for (int slot = 0; slot < 3; slot++) {
        assert_null(rig_last(&rig, "result"));
        rig_hello(&rig, slot, "a");
        expect_start(&rig, slot, "trial:0");
        rig_end_slot(&rig, slot, false);
    }
    assert_contains(gang_json_text(rig_last(&rig, "result"), "error"), "lost 3 times");
    rig_hello(&rig, 3, "a");
    expect_start(&rig, 3, "trial:1");
}

static void a_machine_lost_while_warming_does_not_end_the_sweep(void **state)
{
    RIG(rig);
    struct gang_sweep *sweep = gang_sweep_create();
    sweep->warm = true;
    rig_open_sweep(&rig, "{command: x, roles: {worker: {replicas: 4}}}", sweep, 9);
    for (int slot = 0; slot < 4; slot++)
        rig_hello(&rig, slot, "a");
    for (int slot = 0; slot < 4; slot++)
        rig_end_slot(&rig, slot, false);
    rig_hello(&rig, 4, "b");
    expect_start(&rig, 4, "slot:4");
    rig_finish_task(&rig, 4, 0, false);
    expect_start(&rig, 4, "trial:0");
}

static void a_trial_whose_value_was_not_stored_has_no_result(void **state)
{
    RIG(rig);
    rig_open_sweep(&rig, "{command: x}", gang_sweep_create(), 1);
    rig_hello(&rig, 0, "a");
    expect_start(&rig, 0, "trial:0");
    rig_handle(&rig, (struct gang_event){GANG_EVENT_FAULT, .slot = 0, .reason = "no room"});
    rig_finish_task(&rig, 0, 0, false);
    assert_string_equal(gang_json_text(rig_run_down(&rig), "message"), "no room");
    assert_null(rig_last(&rig, "result"));
}

static void with_no_slot_it_says_so_and_gives_up(void **state)
{
    RIG(rig);
    rig_open_sweep(&rig, two_slots, gang_sweep_create(), 5);
    rig_tick(&rig);
    assert_contains(gang_json_text(rig_last(&rig, "note"), "text"), "a slot, with 5 trials to run");
    assert_int_equal(gang_json_integer(rig_run_down(&rig), "exit_status"), 124);
    assert_true(rig_took(&rig, GANG_ACTION_STOP_SLOT, 1));
}

static void idle_time_at_the_end_counts_against_the_slots(void **state)
{
    RIG(rig);
    rig_open_sweep(&rig, two_slots, gang_sweep_create(), 2);
    for (int slot = 0; slot < 2; slot++) {
        rig_hello(&rig, slot, "a");
        expect_start(&rig, slot, slot ? "trial:1" : "trial:0");
    }
    for (int slot = 0; slot < 2; slot++) {
        rig.now += 1000;
        rig_finish_task(&rig, slot, 0, false);
    }
    rig_run_down(&rig);
    assert_float_equal(gang_json_number(rig_last(&rig, "tally"), "busy"), 0.75, 1e-6);
}

static void log_score(struct rig *rig, double score)
{
    json_auto_t *values = json_pack("{sf}", "score", score);
    rig_say(rig, 0, GANG_MESSAGE(metrics, .values = values));
}

static void halving_keeps_one_in_each_factor(void **state)
{
    RIG(rig);
    struct gang_sweep *sweep = gang_sweep_create();
    sweep->halving = (struct gang_halving){gang_format("score"), .maximize = true, 3, 2};
    const double scores[] = {5, 1, 2, 4, 9, 3};
    const char *const states[] = {"succeeded", "succeeded", "pruned",
                                  "succeeded", "succeeded", "pruned"};
    rig_open_sweep(&rig, "{command: x}", sweep, (int)GANG_COUNT(scores));
    rig_hello(&rig, 0, "a");
    for (size_t i = 0; i < GANG_COUNT(scores); i++) {
        for (int report = 1; report <= 2; report++) {
            assert_null(rig_take(&rig, GANG_MESSAGE_STOP, 0));
            log_score(&rig, scores[i]);
        }
        bool stopped = rig_take(&rig, GANG_MESSAGE_STOP, 0) != NULL;
        for (int report = 3; !stopped && report <= 6; report++) /* the last is at a rung */
            log_score(&rig, -1.0 * (double)i);
        assert_null(rig_take(&rig, GANG_MESSAGE_STOP, 0));
        rig_finish_task(&rig, 0, stopped ? 143 : 0, stopped);
        assert_string_equal(gang_json_text(rig_last(&rig, "result"), "state"), states[i]);
    }
}

static void answer(struct rig *rig, const char *line)
{
    rig_handle(rig, (struct gang_event){GANG_EVENT_ANSWER, .reason = line});
}

static void a_trial_waits_for_its_answer_which_is_asked_for_until_it_comes(void **state)
{
    RIG(rig);
    struct gang_sweep *sweep = gang_sweep_create();
    sweep->asks = true;
    rig_open_sweep(&rig, two_slots, sweep, 3);
    assert_null(rig_last(&rig, "ask"));
    for (int slot = 0; slot < 2; slot++) {
        rig_hello(&rig, slot, "a");
        assert_int_equal(gang_json_integer(rig_last(&rig, "ask"), "trial"), slot);
    }
    answer(&rig, "{\"trial\": 1, \"choice\": \"first\"}");
    answer(&rig, "{\"trial\": 1, \"choice\": \"repeated\"}");
    answer(&rig, "{\"trial\": 3}");
    const struct gang_message *order = rig_take(&rig, GANG_MESSAGE_START, 1);
    assert_string_equal(gang_json_text(order->start.env, "GANGLINE_CHOICE"), "first");
    rig_say(&rig, 1, GANG_MESSAGE(started));
    assert_null(rig_take(&rig, GANG_MESSAGE_START, 0));

    rig_tick(&rig);
    assert_int_equal(gang_json_integer(rig_last(&rig, "ask"), "trial"), 0);
    while (!rig_take(&rig, GANG_MESSAGE_STOP, 1))
        assert_true(rig_tick(&rig));
    assert_contains(gang_json_text(rig_run_down(&rig), "message"), "to prepare trial:0");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_late_slot_joins_in_and_a_spare_one_is_given_back),
        cmocka_unit_test(a_trial_that_keeps_losing_its_slot_fails_alone),
        cmocka_unit_test(a_machine_lost_while_warming_does_not_end_the_sweep),
        cmocka_unit_test(a_trial_whose_value_was_not_stored_has_no_result),
        cmocka_unit_test(with_no_slot_it_says_so_and_gives_up),
        cmocka_unit_test(idle_time_at_the_end_counts_against_the_slots),
        cmocka_unit_test(halving_keeps_one_in_each_factor),
        cmocka_unit_test(a_trial_waits_for_its_answer_which_is_asked_for_until_it_comes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
