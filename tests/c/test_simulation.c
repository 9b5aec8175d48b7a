/* Seeded schedules of faults, against what must always hold. Those of world.c: a run ends, and no
 * two live tasks share a name or a rank. Those here: no trial is lost or recorded twice, and the
 * journal replays to the core's own state. In half of the runs the coordinator is lost too, and
 * another takes over.
 *
 * `test_simulation FIRST COUNT` runs other seeds, or one that has failed. */
#include "check.h"
#include "world.h"

#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "coordinator/core/queue.h"
#include "coordinator/core/state.h"

static uint64_t first_seed = 0, seed_count = 10000, current_seed;

static void check_events(const struct rig *rig)
{
    json_auto_t *unended = json_object();
    json_auto_t *finished = json_object();
    int charged = 0;
    for (size_t i = 0; i < json_array_size(rig->journal); i++) {
        const json_t *event = json_array_get(rig->journal, i);
        const char *kind = gang_json_text(event, "event");
        const char *task = gang_json_text(event, "task");
        assert_string_not_equal(gang_json_text(event, "host"), "ghost");
        assert_null(json_object_get(finished, task));
        charged += gang_json_flag(event, "charged");
        if (gang_text_is(kind, "result"))
            json_object_set(finished, task, json_true());
        if (gang_text_is(kind, "exit"))
            assert_int_equal(json_object_del(unended, task), 0);
        if (gang_text_is(kind, "launch")) {
            assert_null(json_object_get(unended, task));
            json_object_set(unended, task, json_true());
        }
    }
    assert_int_equal(json_object_size(unended), 0);
    assert_int_equal(charged, rig->core->restarts_used); /* which a successor would go by */
    assert_in_range(charged, 0, rig->job->restarts);
}

static void check_tasks(const struct world *world, const struct gang_run *run)
{
    const struct gang_core *core = world->rig.core;
    const char *name;
    const json_t *launch;
    json_object_foreach(world->launches, name, launch) {
        const json_t *task = json_object_get(run->tasks, name);
        assert_int_equal(gang_json_int_or(task, "attempt", -1),
                         gang_json_integer(launch, "attempt"));
        assert_int_equal(gang_json_int_or(task, "rank", -1), gang_json_integer(launch, "rank"));
    }
    if (core->queue || !core->host_count)
        return;
    GANG_EACH_SEAT(core, seat) {
        const json_t *task = json_object_get(run->tasks, gang_seat_name(seat).text);
        if (gang_json_int_or(task, "attempt", -1) == seat->task.attempt && !seat->task.again &&
            !seat->task.is_exit_recorded)
            assert_string_equal(gang_json_text(task, "state"), seat->task.outcome.state);
    }
}

static void check_trials(const struct world *world, const struct gang_run *run)
{
    const struct gang_queue *queue = world->rig.core->queue;
    const json_t *counts = json_object_get(run->status, "sweep");
    assert_int_equal(gang_json_integer(counts, "finished"), queue->finished);
    assert_int_equal(gang_json_integer(counts, "failed"), queue->failed);
    for (int i = 0; i < queue->count; i++) {
        const json_t *task = json_array_get(json_object_get(run->status, "tasks"), (size_t)i);
        assert_int_equal(gang_json_flag(task, "finished"),
                         queue->trials[i].state == GANG_TRIAL_FINISHED);
    }
    /* Only a cause that it names leaves a trial without a result. */
    const char *message = gang_json_text(run->status, "message");
    if (queue->finished < queue->count && !strstr(message, "by the world") &&
        !strstr(message, "no slot can run") && !gang_text_starts(message, "slot:") &&
        !(world->was_slow && strstr(message, "timed out")))
        fail_msg("trials are missing, and the run says \"%s\"", message);
}

static void check(const struct world *world, bool was_faulty)
{
    const struct rig *rig = &world->rig;
    check_events(rig);
    if (!was_faulty) /* a failover by itself costs no restart */
        assert_int_equal(rig->core->attempt, 0);
    for (int id = 0; id < world->count; id++) /* no slot is left held */
        assert_true(world->slots[id].state == UNASKED || world->slots[id].state >= ENDING ||
                    world->slots[id].is_deaf);

    struct gang_run *run = rig_replay(rig);
    assert_true(run->over);
    const char *state = gang_json_text(run->status, "state");
    bool succeeded = gang_text_is(state, "succeeded");
    assert_string_equal(state, rig->core->verdict.state);
    assert_int_equal(succeeded, gang_json_integer(run->status, "exit_status") == 0);
    assert_true(succeeded || (was_faulty && *gang_json_text(run->status, "message")));
    assert_int_equal(gang_json_integer(run->status, "attempts"), rig->core->attempt + 1);
    check_tasks(world, run);
    if (rig->job->sweep)
        check_trials(world, run);
    gang_run_close(run);
}

static void open_gang(struct world *world, int size)
{
    uint64_t *seed = &world->seed;
    int servers = random_below(seed, GANG_MIN(size, 3));
    int chiefs = random_below(seed, GANG_MIN(size - servers, 2));
    int workers = size - servers - chiefs;
    bool is_elastic = random_below(seed, 4) == 0;
    world->chattiness = is_elastic && size <= 8 ? random_below(seed, 200) : 0;
    world->fault_odds += world->chattiness / 2;
    GANG_AUTO_FREE char *least = gang_format(", min_replicas: %d", 1 + random_below(seed, workers));
    GANG_AUTO_FREE char *job = gang_format(
        "{command: x, restarts: %d, success: %s, timeouts: {%s stall: 1m}, roles: {"
        "worker: {replicas: %d, on_failure: %s%s}, ps: {replicas: %d}, chief: {replicas: %d}}}",
        random_below(seed, 4), gang_success_names[is_elastic ? 0 : random_below(seed, 2)],
        random_below(seed, 4) ? "" : "run: 1h,", workers,
        gang_on_failure_names[random_below(seed, 3)], is_elastic ? least : "", servers, chiefs);
    rig_open(&world->rig, job);
}

static void open_sweep(struct world *world, int size)
{
    uint64_t *seed = &world->seed;
    struct gang_sweep *sweep = gang_sweep_create();
    sweep->warm = random_below(seed, 2);
    sweep->timeout = random_below(seed, 3) ? 0 : 1000;
    if (random_below(seed, 2))
        gang_set_text(&sweep->halving.metric, "loss");
    GANG_AUTO_FREE char *job = gang_format(
        "{command: x, restarts: %d, timeouts: {stall: 1m}, roles: {worker: {replicas: %d}}}",
        random_below(seed, 3), 1 + random_below(seed, GANG_MIN(size, 100)));
    rig_open_sweep(&world->rig, job, sweep, size);
}

/* Two neighbours in each period are large: at least one of them a gang. */
static int choose_size(struct world *world, uint64_t number)
{
    static const struct {
        uint64_t period;
        int size;
    } large[] = {{10000, GANG_MAX_TASKS}, {2500, 1000}, {250, 100}};
    for (size_t i = 0; i < GANG_COUNT(large); i++)
        if (number % large[i].period < 2)
            return large[i].size;
    return 1 + random_below(&world->seed, 8);
}

static void every_schedule_ends_in_good_order(void **state)
{
    uint64_t grown = 0, shrunk = 0, adopted = 0;
    for (current_seed = first_seed; current_seed < first_seed + seed_count; current_seed++) {
        struct world world = {.seed = current_seed};
        int size = choose_size(&world, current_seed);
        int faults = world.faults_left = size > 8 ? 6 : random_below(&world.seed, 12);
        world.fault_odds = 4 + 3 * size;
        world.host_count = 1 + random_below(&world.seed, 3 + size / 50);
        world.failovers_left =
            size <= 100 && current_seed % 4 < 2 ? 1 + (int)(current_seed % 3) : 0;
        (current_seed % 3 == 1 ? open_sweep : open_gang)(&world, size);
        world_run(&world);
        check(&world, world.faults_left < faults);
        grown += world.has_grown;
        adopted += rig_last(&world.rig, "adopted") != NULL;
        shrunk += world.has_shrunk;
        world_close(&world);
    }
    assert_in_range(grown, seed_count / 200, seed_count);
    assert_in_range(adopted, seed_count / 20, seed_count);
    assert_in_range(shrunk, seed_count / 200, seed_count);
}

int main(int count, char **arguments)
{
    if (count == 3) {
        first_seed = strtoull(arguments[1], NULL, 10);
        seed_count = strtoull(arguments[2], NULL, 10);
    }
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_schedule_ends_in_good_order)};
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    if (failures)
        print_error("The seed was %llu.\n", (unsigned long long)current_seed);
    return failures;
}
