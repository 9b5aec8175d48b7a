/* The kernels, as plain loops for the compiler to vectorize. The including file defines
 * KERNELS (the table's symbol), NAME, TARGET (a function attribute), is_supported, and for x86
 * HAS_AVX, to use the instructions that a compiler does not find by itself. */
#include "collective/kernels.h"

#include <string.h>

#define SIMD_LOOP _Pragma("omp simd") for (size_t i = 0; i < count; i++)

#define COMBINE(name, type, expression)                                                            \
    TARGET static void name(void *out, const void *left, const void *right, size_t count)          \
    {                                                                                              \
        SIMD_LOOP                                                                                  \
        {                                                                                          \
            type a = ((const type *)left)[i];                                                      \
            type b = ((const type *)right)[i];                                                     \
            ((type *)out)[i] = (type)(expression);                                                 \
        }                                                                                          \
    }

/* Signed integers share the unsigned sum and product, which wrap without undefined behaviour. */
#define INTEGER_KERNELS(bits)                                                                      \
    COMBINE(sum_##bits, uint##bits##_t, a + b)                                                     \
    COMBINE(product_##bits, uint##bits##_t, 1U * a * b)                                            \
    COMBINE(min_u##bits, uint##bits##_t, a < b ? a : b)                                            \
    COMBINE(max_u##bits, uint##bits##_t, a > b ? a : b)                                            \
    COMBINE(min_i##bits, int##bits##_t, a < b ? a : b)                                             \
    COMBINE(max_i##bits, int##bits##_t, a > b ? a : b)

#define SCALE(name, type, operator)                                                                \
    TARGET static void name(void *out, const void *in, size_t count, double by)                    \
    {                                                                                              \
        type narrowed = (type)by;                                                                  \
        SIMD_LOOP((type *)out)[i] = ((const type *)in)[i] operator narrowed;                       \
    }

#define FLOAT_KERNELS(type)                                                                        \
    COMBINE(sum_##type, type, a + b)                                                               \
    COMBINE(product_##type, type, a *b)                                                            \
    COMBINE(min_##type, type, ((a < b) | (a != a)) ? a : b)                                        \
    COMBINE(max_##type, type, ((a > b) | (a != a)) ? a : b)                                        \
    SCALE(multiply_##type, type, *)                                                                \
    SCALE(divide_##type, type, /)

INTEGER_KERNELS(8)
INTEGER_KERNELS(16)
INTEGER_KERNELS(32)
INTEGER_KERNELS(64)
FLOAT_KERNELS(float)
FLOAT_KERNELS(double)

union word {
    float value;
    uint32_t bits;
};

enum {
    FLOAT_INFINITY = 0x7f800000,
    FLOAT_MAGNITUDE = 0x7fffffff,
    FLOAT_QUIET = 0x400000,
    HALF_SIGN = 0x8000,
    HALF_INFINITY = 0x7c00,
    HALF_QUIET = 0x200,
    HALF_FRACTION = 0x3ff,
    EXTRA_BITS = 13,              /* a float's fraction has this many more than a half's */
    REBIAS = (127 - 15) << 23,    /* between their exponents */
    LEAST_NORMAL_HALF = 113 << 23 /* 2^-14, as a float */
};

TARGET static void widen_bfloat(float *out, const uint16_t *in, size_t count)
{
    SIMD_LOOP out[i] = (union word){.bits = (uint32_t)in[i] << 16}.value;
}

/* Shifts right, rounding to the nearest and ties to even. */
TARGET static inline uint32_t round_off(uint32_t bits, int dropped)
{
    return (bits + (1U << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
}

TARGET static void narrow_bfloat(uint16_t *out, const float *in, size_t count)
{
    SIMD_LOOP
    {
        uint32_t bits = (union word){.value = in[i]}.bits;
        bool is_nan = (bits & FLOAT_MAGNITUDE) > FLOAT_INFINITY;
        out[i] = (uint16_t)(is_nan ? (bits | FLOAT_QUIET) >> 16 : round_off(bits, 16));
    }
}

static float widen_one_half(uint32_t half)
{
    uint32_t fraction = half & HALF_FRACTION;
    union word word = {.bits = ((half & ~(uint32_t)HALF_SIGN) << EXTRA_BITS) + REBIAS};
    if ((half & HALF_INFINITY) == HALF_INFINITY)
        word.bits = FLOAT_INFINITY | fraction << EXTRA_BITS | (fraction ? FLOAT_QUIET : 0);
    else if ((half & HALF_INFINITY) == 0)
        word.value = (float)fraction * 0x1p-24F;
    word.bits |= (half & HALF_SIGN) << 16;
    return word.value;
}

static uint16_t narrow_one_half(float value)
{
    union word word = {.value = value};
    uint32_t sign = word.bits >> 16 & HALF_SIGN;
    word.bits &= FLOAT_MAGNITUDE;
    uint32_t half;
    if (word.bits > FLOAT_INFINITY) {
        half = HALF_INFINITY | HALF_QUIET | (word.bits >> EXTRA_BITS & HALF_FRACTION);
    } else if (word.bits < LEAST_NORMAL_HALF) {
        /* The last place of a float near 0.5 is worth 2^-24, so the addition does the rounding. */
        half = (union word){.value = word.value + 0.5F}.bits - (union word){.value = 0.5F}.bits;
    } else {
        half = round_off(word.bits - REBIAS, EXTRA_BITS);
        half = half < HALF_INFINITY ? half : HALF_INFINITY;
    }
    return (uint16_t)(sign | half);
}

TARGET static void widen_half(float *out, const uint16_t *in, size_t count)
{
    size_t i = 0;
#ifdef HAS_AVX
    for (; i + 8 <= count; i += 8)
        _mm256_storeu_ps(out + i, _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)(in + i))));
#endif
    for (; i < count; i++)
        out[i] = widen_one_half(in[i]);
}

TARGET static void narrow_half(uint16_t *out, const float *in, size_t count)
{
    size_t i = 0;
#ifdef HAS_AVX
    for (; i + 8 <= count; i += 8)
        _mm_storeu_si128((__m128i *)(out + i),
                         _mm256_cvtps_ph(_mm256_loadu_ps(in + i), _MM_FROUND_TO_NEAREST_INT));
#endif
    for (; i < count; i++)
        out[i] = narrow_one_half(in[i]);
}

enum {
    LINE = 64
};

TARGET static void *copy(void *out, const void *in, size_t size)
{
    size_t done = 0;
#ifdef HAS_AVX
    for (; done + sizeof(__m256i) <= size; done += sizeof(__m256i))
        _mm256_storeu_si256((__m256i *)((char *)out + done),
                            _mm256_loadu_si256((const __m256i *)((const char *)in + done)));
#endif
    if (done < size)
        memcpy((char *)out + done, (const char *)in + done, size - done);
    return out;
}

TARGET static void *stream(void *out, const void *in, size_t size)
{
    size_t done = 0;
#ifdef HAS_AVX
    size_t to_line = -(uintptr_t)out % LINE;
    done = to_line < size ? to_line : size;
    copy(out, in, done);
    for (size_t end = size - (size - done) % LINE; done < end; done += sizeof(__m256i))
        _mm256_stream_si256((__m256i *)((char *)out + done),
                            _mm256_loadu_si256((const __m256i *)((const char *)in + done)));
#endif
    copy((char *)out + done, (const char *)in + done, size - done);
    return out;
}

#define INTEGER_ROW(sign, bits)                                                                    \
    {sum_##bits, sum_##bits, min_##sign##bits, max_##sign##bits, product_##bits}
#define FLOAT_ROW(type) {sum_##type, sum_##type, min_##type, max_##type, product_##type}

const struct gang_kernels KERNELS = {
    .name = NAME,
    .is_supported = is_supported,
    .combine =
        {
            [GANG_INT8] = INTEGER_ROW(i, 8),
            [GANG_UINT8] = INTEGER_ROW(u, 8),
            [GANG_INT16] = INTEGER_ROW(i, 16),
            [GANG_UINT16] = INTEGER_ROW(u, 16),
            [GANG_INT32] = INTEGER_ROW(i, 32),
            [GANG_UINT32] = INTEGER_ROW(u, 32),
            [GANG_INT64] = INTEGER_ROW(i, 64),
            [GANG_UINT64] = INTEGER_ROW(u, 64),
            [GANG_FLOAT32] = FLOAT_ROW(float),
            [GANG_FLOAT64] = FLOAT_ROW(double),
        },
    .multiply = {[GANG_FLOAT32] = multiply_float, [GANG_FLOAT64] = multiply_double},
    .divide = {[GANG_FLOAT32] = divide_float, [GANG_FLOAT64] = divide_double},
    .widen = {[GANG_FLOAT16] = widen_half, [GANG_BFLOAT16] = widen_bfloat},
    .narrow = {[GANG_FLOAT16] = narrow_half, [GANG_BFLOAT16] = narrow_bfloat},
    .copy = copy,
    .stream = stream,
};
