/* Each set of vector kernels that this CPU has, against the portable set. */
#include "check.h"

#include "collective/reduce.h"

#include <math.h>
#include <stdio.h>

enum {
    COUNT = 1003,
    HALVES = 1 << 16
};

static const struct gang_kernels *const plain = &gang_kernels_portable;

/* Any bits, but for NaNs: which of two an addition keeps is up to the compiler. */
static void fill(uint64_t *seed, enum gang_type type, uint64_t *values)
{
    for (size_t i = 0; i <= COUNT; i++) {
        values[i] = next_random(seed);
        if (gang_types[type].is_float)
            values[i] &= ~0x0400040004000400ULL;
    }
}

static void reductions_agree_bit_for_bit(void **state)
{
    const struct gang_kernels *kernels = *state;
    uint64_t seed = 3;
    uint64_t in[3][COUNT + 1];
    uint64_t expected[COUNT];
    uint64_t actual[COUNT];
    for (enum gang_type type = GANG_INT8; type <= GANG_FLOAT64; type++) {
        for (enum gang_op op = GANG_SUM; op <= GANG_PRODUCT; op++) {
            size_t item = gang_types[type].size;
            for (size_t i = 0; i < 3; i++)
                fill(&seed, type, in[i]);
            const void *sources[] = {in[0], (char *)in[1] + item, in[2]};
            double divisor = op == GANG_MEAN && gang_types[type].is_float ? 3 : 1;
            gang_reduce(&(struct gang_reduction){plain, type, op, divisor}, expected, sources, 3,
                        COUNT * item);
            gang_reduce(&(struct gang_reduction){kernels, type, op, divisor}, actual, sources, 3,
                        COUNT * item);
            assert_memory_equal(actual, expected, COUNT * item);
        }
    }
}

static void every_half_converts_alike(void **state)
{
    const struct gang_kernels *kernels = *state;
    static uint16_t halves[HALVES];
    static uint16_t narrowed[2][HALVES];
    static float wide[2][HALVES];
    for (size_t i = 0; i < HALVES; i++)
        halves[i] = (uint16_t)i;
    for (enum gang_type type = GANG_FLOAT16; type <= GANG_BFLOAT16; type++) {
        plain->widen[type](wide[0], halves, HALVES);
        kernels->widen[type](wide[1], halves, HALVES);
        assert_memory_equal((void *)wide[0], (void *)wide[1], sizeof wide[0]);

        /* Halfway to the next, where rounding is decided. */
        for (size_t i = 0; i + 1 < HALVES; i++)
            wide[0][i] = wide[1][i] / 2 + wide[1][i + 1] / 2;
        plain->narrow[type](narrowed[0], wide[0], HALVES);
        kernels->narrow[type](narrowed[1], wide[0], HALVES);
        assert_memory_equal(narrowed[0], narrowed[1], sizeof narrowed[0]);
        for (size_t i = 1; i < 0x7bff; i++)
            assert_int_equal(narrowed[1][i], i + i % 2);
    }
}

static void a_nan_wins_a_minimum_and_a_maximum(void **state)
{
    const struct gang_kernels *kernels = *state;
    float left[64];
    float right[64];
    float out[64];
    for (size_t i = 0; i < 64; i++) {
        left[i] = i % 2 ? NAN : 1;
        right[i] = i % 2 ? 1 : NAN;
    }
    for (enum gang_op op = GANG_MIN; op <= GANG_MAX; op++) {
        kernels->combine[GANG_FLOAT32][op](out, left, right, 64);
        for (size_t i = 0; i < 64; i++)
            assert_true(isnan(out[i]));
    }
}

static void copies_work_at_any_alignment(void **state)
{
    const struct gang_kernels *kernels = *state;
    char in[400];
    for (size_t i = 0; i < sizeof in; i++)
        in[i] = (char)(i | 1);
    for (size_t offset = 0; offset < 70; offset++) {
        for (int streams = 0; streams < 2; streams++) {
            char out[sizeof in] = {0};
            (streams ? kernels->stream : kernels->copy)(out + offset, in, 4 * offset);
            assert_memory_equal(out + offset, in, 4 * offset);
            assert_int_equal(out[5 * offset], 0);
        }
    }
}

int main(void)
{
    int failures = 0;
    for (const struct gang_kernels *const *set = gang_all_kernels; *set; set++) {
        printf("%s kernels%s\n", (*set)->name, (*set)->is_supported() ? "" : ": not on this CPU");
        const struct CMUnitTest tests[] = {
            cmocka_unit_test_prestate(reductions_agree_bit_for_bit, (void *)*set),
            cmocka_unit_test_prestate(every_half_converts_alike, (void *)*set),
            cmocka_unit_test_prestate(a_nan_wins_a_minimum_and_a_maximum, (void *)*set),
            cmocka_unit_test_prestate(copies_work_at_any_alignment, (void *)*set),
        };
        if ((*set)->is_supported())
            failures += cmocka_run_group_tests(tests, NULL, NULL);
    }
    return failures;
}
