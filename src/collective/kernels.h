/* The inner loops of a reduction. They are written once, in kernels.inc, and compiled for each
 * family of CPUs; the best that this CPU has is chosen at run time. */
#pragma once

#include <gangline/collective.h>

enum {
    GANG_TYPES = GANG_FLOAT64 + 1,
    GANG_OPS = GANG_PRODUCT + 1
};

struct gang_kernels {
    const char *name;
    bool (*is_supported)(void);

    /* `out` may be `left` or `right`. There are none for the 16-bit floats, which are widened. */
    void (*combine[GANG_TYPES][GANG_OPS])(void *out, const void *left, const void *right,
                                          size_t count);
    /* For the two wide floats. */
    void (*multiply[GANG_TYPES])(void *out, const void *in, size_t count, double factor);
    void (*divide[GANG_TYPES])(void *out, const void *in, size_t count, double divisor);
    /* For the two narrow ones. Narrowing rounds to the nearest, ties to even. */
    void (*widen[GANG_TYPES])(float *out, const uint16_t *in, size_t count);
    void (*narrow[GANG_TYPES])(uint16_t *out, const float *in, size_t count);

    /* For shared memory. On AMD's Zen 3, memcpy's `rep movsb` is several times slower if `out` is a
     * few bytes past `in`, modulo 4 KiB; and a large NumPy array starts 16 bytes into a page. */
    void *(*copy)(void *out, const void *in, size_t size);
    /* A copy that does not pull `out` into the cache. Other threads see it after a fence. */
    void *(*stream)(void *out, const void *in, size_t size);
};

extern const struct gang_kernels gang_kernels_portable, gang_kernels_avx2, gang_kernels_avx512;

/* Best first. It ends with the portable set and then NULL. */
extern const struct gang_kernels *const gang_all_kernels[];

const struct gang_kernels *gang_kernels_choose(void);
