/* A new coordinator's core, which takes over the agents of one that was lost. */
#include "check.h"
#include "rig.h"

#include "base/json.h"
#include "spec/sweep.h"

#define ELASTIC "{command: x, roles: {worker: {replicas: 3, min_replicas: 1}}}"
#define RIGID "{command: x, roles: {worker: {replicas: 3}}}"

/* Three tasks on one host, all in generation 1. */
static void train(struct rig *rig, const char *job)
{
    rig_open(rig, job);
    for (int slot = 0; slot < 3; slot++)
        rig_hello(rig, slot, "host");
    for (int slot = 0; slot < 3; slot++) {
        rig_say(rig, slot, GANG_MESSAGE(started));
        rig_say(rig, slot, GANG_MESSAGE(join));
    }
    assert_int_equal(rig_take(rig, GANG_MESSAGE_MEMBERS, 2)->members.generation, 1);
}

/* Takes over `said`, which may be NULL. */
static void report(struct rig *rig, int slot, int generation, json_t *said)
{
    json_auto_t *task = json_sprintf("worker:%d", slot);
    json_auto_t *list = said ? json_pack("[o]", said) : json_array();
    rig_say(rig, slot,
            GANG_MESSAGE(orphan, .task = json_string_value(task), .generation = generation,
                         .said = list));
}

static void running_tasks_are_left_alone(void **state)
{
    RIG(rig);
    train(&rig, RIGID);
    json_auto_t *values = json_pack("{si}", "loss", 1);
    rig_say(&rig, 1, GANG_MESSAGE(metrics, .values = values));
    rig_fail_over(&rig, 0);
    for (int slot = 0; slot < 3; slot++)
        report(&rig, slot, 1, NULL);
    assert_int_equal(rig.order_count, 3);
    assert_int_equal(rig_take(&rig, GANG_MESSAGE_ADOPTED, 1)->adopted.metrics, 1);
    for (int slot = 0; slot < 3; slot++) {
        rig_finish_task(&rig, slot, 0, false);
        rig_end_slot(&rig, slot, false);
    }
    assert_string_equal(gang_json_text(rig_run_down(&rig), "state"), "succeeded");
}

static void a_rank_that_is_lost_later_is_known_by_its_member_number(void **state)
{
    RIG(rig);
    train(&rig, ELASTIC);
    rig_end_slot(&rig, 0, false);
    for (int slot = 1; slot < 3; slot++) {
        rig_say(&rig, slot, GANG_MESSAGE(leave));
        rig_say(&rig, slot, GANG_MESSAGE(join));
    }
    rig_fail_over(&rig, 0);
    report(&rig, 1, 2, NULL);
    report(&rig, 2, 2, NULL);
    rig_end_slot(&rig, 2, false);
    const struct gang_message_left *left = &rig_take(&rig, GANG_MESSAGE_LEFT, 1)->left;
    assert_int_equal(left->generation, 2);
    assert_int_equal(left->rank, 1);
    rig_say(&rig, 1, GANG_MESSAGE(leave));
    rig_say(&rig, 1, GANG_MESSAGE(join));
    assert_int_equal(rig_take(&rig, GANG_MESSAGE_MEMBERS, 1)->members.generation, 3);
}

static void survivors_of_a_loss_in_the_outage_regroup_and_get_a_replacement(void **state)
{
    RIG(rig);
    train(&rig, ELASTIC);
    rig_fail_over(&rig, 0);
    report(&rig, 0, 1, GANG_MESSAGE(join));
    report(&rig, 2, 1, GANG_MESSAGE(join));
    assert_int_equal(rig.order_count, 0);
    rig_end_slot(&rig, 1, false);
    const struct gang_message_members *list = &rig_take(&rig, GANG_MESSAGE_MEMBERS, 2)->members;
    assert_int_equal(list->generation, 2);
    assert_int_equal(json_array_size(list->members), 2);
    assert_true(rig_took(&rig, GANG_ACTION_START_SLOT, 4));
    assert_false(gang_json_flag(rig_last(&rig, "restart"), "charged"));
}

static void a_failure_in_the_outage_is_the_tasks_own(void **state)
{
    RIG(rig);
    train(&rig, RIGID);
    rig_fail_over(&rig, 0);
    report(&rig, 0, 1, NULL);
    report(&rig, 1, 1, GANG_MESSAGE(exited, .exit_code = 7, .cause = "exited with code 7"));
    report(&rig, 2, 1, NULL);
    rig_drained(&rig, 1);
    rig_finish_task(&rig, 0, 143, true);
    rig_finish_task(&rig, 2, 143, true);
    assert_int_equal(gang_json_integer(rig_run_down(&rig), "exit_status"), 7);
}

static void a_generation_that_the_journal_lacks_restarts_the_gang_for_free(void **state)
{
    RIG(rig);
    train(&rig, RIGID);
    rig_fail_over(&rig, 1);
    for (int slot = 0; slot < 3; slot++)
        report(&rig, slot, 1, NULL);
    for (int slot = 0; slot < 3; slot++) {
        assert_non_null(rig_take(&rig, GANG_MESSAGE_STOP, slot));
        rig_finish_task(&rig, slot, 143, true);
    }
    assert_int_equal(rig_take(&rig, GANG_MESSAGE_START, 0)->start.attempt, 1);
    for (int slot = 0; slot < 3; slot++)
        rig_say(&rig, slot, GANG_MESSAGE(join));
    assert_int_equal(rig_take(&rig, GANG_MESSAGE_MEMBERS, 0)->members.generation, 2);
}

static void a_killed_run_stays_killed(void **state)
{
    RIG(rig);
    train(&rig, RIGID);
    rig_handle(&rig, (struct gang_event){GANG_EVENT_KILL, .reason = "by hand", .signal = 15});
    rig_fail_over(&rig, 0);
    for (int slot = 0; slot < 3; slot++)
        rig_end_slot(&rig, slot, false);
    assert_false(rig_took(&rig, GANG_ACTION_START_SLOT, 3));
    assert_string_equal(gang_json_text(rig_run_down(&rig), "message"), "by hand");
}

static void an_agreed_value_stands(void **state)
{
    RIG(rig);
    train(&rig, RIGID);
    rig_fail_over(&rig, 0);
    json_auto_t *agreed = json_pack("{si}", "seed", 1), *other = json_integer(2);
    report(&rig, 0, 1, NULL);
    report(&rig, 1, 1, NULL);
    rig_say(&rig, 2, GANG_MESSAGE(orphan, .task = "worker:2", .generation = 1, .agreed = agreed));
    rig_say(&rig, 0, GANG_MESSAGE(agree, .key = "seed", .value = other));
    assert_int_equal(json_integer_value(rig_take(&rig, GANG_MESSAGE_AGREED, 0)->agreed.value), 1);
}

static void a_running_trial_is_kept_and_an_unknown_one_runs_again(void **state)
{
    RIG(rig);
    rig_open_sweep(&rig, "{command: x, roles: {worker: {replicas: 2}}}", gang_sweep_create(), 2);
    rig_hello(&rig, 0, "host");
    rig_hello(&rig, 1, "host");
    rig_fail_over(&rig, 1);
    rig_say(&rig, 0, GANG_MESSAGE(orphan, .task = "trial:0"));
    rig_say(&rig, 1, GANG_MESSAGE(orphan, .task = "trial:1"));
    assert_string_equal(rig_take(&rig, GANG_MESSAGE_ADOPTED, 0)->adopted.task, "trial:0");
    assert_true(rig_took(&rig, GANG_ACTION_STOP_SLOT, 1));
    rig_finish_task(&rig, 0, 0, false);
    assert_string_equal(gang_json_text(rig_last(&rig, "result"), "task"), "trial:0");
    assert_string_equal(rig_take(&rig, GANG_MESSAGE_START, 0)->start.task, "trial:1");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(running_tasks_are_left_alone),
        cmocka_unit_test(a_rank_that_is_lost_later_is_known_by_its_member_number),
        cmocka_unit_test(survivors_of_a_loss_in_the_outage_regroup_and_get_a_replacement),
        cmocka_unit_test(a_failure_in_the_outage_is_the_tasks_own),
        cmocka_unit_test(a_generation_that_the_journal_lacks_restarts_the_gang_for_free),
        cmocka_unit_test(a_killed_run_stays_killed),
        cmocka_unit_test(an_agreed_value_stands),
        cmocka_unit_test(a_running_trial_is_kept_and_an_unknown_one_runs_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
