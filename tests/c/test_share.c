/* Dealing CPUs and GPUs, on machines larger than the one at hand. */
#include "check.h"

#include "base/json.h"
#include "base/memory.h"
#include "coordinator/core/divide_devices.h"

#define WORKER(...) {.ranked = true, __VA_ARGS__}

static const char two_nodes[] = "[[0,8,1,9,2,10,3,11],[4,12,5,13,6,14,7,15]]";

/* Expects each claim's threads and CPUs, or its GPUs, with "*" for the whole pool. */
static void expect(struct gang_claim *claims, int count, const char *expected)
{
    GANG_AUTO_BUFFER struct gang_buffer text = {0};
    for (struct gang_claim *claim = claims; claim < claims + count; claim++) {
        json_auto_t *own = claim->threads ? claim->own_cpus : claim->own_gpus;
        gang_buffer_print(&text, claim->threads ? " %d:" : " ", claim->threads);
        if (own)
            gang_json_append(&text, own);
        else
            gang_buffer_print(&text, "*");
    }
    assert_string_equal(gang_buffer_text(&text) + 1, expected);
}

#define CPUS(nodes, quota, expected, ...)                                                          \
    do {                                                                                           \
        struct gang_claim claims[] = {__VA_ARGS__};                                                \
        json_auto_t *pool = json_loads((nodes), 0, NULL);                                          \
        gang_share_cpus(pool, (quota), claims, GANG_COUNT(claims));                                \
        expect(claims, GANG_COUNT(claims), (expected));                                            \
    } while (0)

#define GPUS(gpus, expected, ...)                                                                  \
    do {                                                                                           \
        struct gang_claim claims[] = {__VA_ARGS__};                                                \
        json_auto_t *pool = json_loads((gpus), 0, NULL);                                           \
        assert_true(gang_share_gpus(pool, claims, GANG_COUNT(claims)));                            \
        expect(claims, GANG_COUNT(claims), (expected));                                            \
    } while (0)

static void tasks_keep_to_one_node_and_to_whole_cores(void **state)
{
    CPUS(two_nodes, 0, "4:[0,8,1,9] 4:[4,12,5,13] 4:[2,10,3,11] 4:[6,14,7,15]", WORKER(), WORKER(),
         WORKER(), WORKER());
    CPUS(two_nodes, 0, "2:[0,8] 2:[4,12]", WORKER(.cpus = 1.5), WORKER(.cpus = 2));
}

static void the_quota_counts_and_not_the_machine(void **state)
{
    CPUS(two_nodes, 4, "2:[0,8] 2:[4,12]", WORKER(), WORKER());
    CPUS(two_nodes, 2.5, "3:*", WORKER());
    CPUS(two_nodes, 1, "1:* 1:*", WORKER(), WORKER());
}

static void services_give_way_when_there_are_few(void **state)
{
    CPUS("[[0,1,2]]", 0, "1:[0] 1:[1] 1:[2] 1:*", WORKER(), WORKER(), {0}, {.observer = true});
    CPUS("[[0,1]]", 0, "1:[0] 1:[1] 1:*", WORKER(), WORKER(), {0});
    CPUS("[[0,1,2,3]]", 0, "2:* 2:*", WORKER(.cpus = 8), WORKER(.cpus = 8));
}

static void gpus_are_disjoint_whether_asked_for_or_not(void **state)
{
    GPUS("[0,1,2,3]", "[0,1] [2] [] []", WORKER(.gpus = 2), WORKER(.gpus = 1), WORKER(.gpus = -1),
         {.gpus = -1});
    GPUS("[0,1,2,3]", "[0,1] [2,3] []", WORKER(.gpus = -1), WORKER(.gpus = -1), {.gpus = -1});
    GPUS("[0]", "* * []", WORKER(.gpus = -1), WORKER(.gpus = -1), WORKER(.gpus = 0));
    json_auto_t *one = json_pack("[i]", 0);
    assert_false(gang_share_gpus(one, &(struct gang_claim)WORKER(.gpus = 2), 1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tasks_keep_to_one_node_and_to_whole_cores),
        cmocka_unit_test(the_quota_counts_and_not_the_machine),
        cmocka_unit_test(services_give_way_when_there_are_few),
        cmocka_unit_test(gpus_are_disjoint_whether_asked_for_or_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
