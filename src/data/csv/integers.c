#include "data/csv/integers.h"

#include "data/number.h"

size_t gang_integers_parse_portable(const char *data, const struct gang_cell *cells, size_t stride,
                                    size_t count, int64_t *out)
{
    size_t done = 0;
    for (; done < count; done++, cells += stride)
        if (!gang_integer_parse_quickly((struct gang_slice){data + cells->begin, cells->size},
                                        &out[done]))
            break;
    return done;
}

#ifdef __x86_64__
#include <immintrin.h>

#define AVX2 __attribute__((target("avx2")))

enum {
    DIGITS = 16
};

/* The bytes that end two cells, as digits' values, with zeroes for those before the cells. */
AVX2 static inline __m256i load_digits(const char *data, struct gang_cell one,
                                       struct gang_cell other)
{
    __m256i bytes = _mm256_loadu2_m128i((const void *)(data + other.begin + other.size - DIGITS),
                                        (const void *)(data + one.begin + one.size - DIGITS));
    __m256i kept = _mm256_loadu2_m128i((const void *)(gang_digit_window + other.size),
                                       (const void *)(gang_digit_window + one.size));
    return _mm256_and_si256(_mm256_xor_si256(bytes, _mm256_set1_epi8('0')), kept);
}

/* Has a byte that is not 0 for each of two cells that has a zero in front of other digits. */
AVX2 static inline __m256i find_padding(__m256i digits, struct gang_cell one,
                                        struct gang_cell other)
{
    /* The 16 bytes from n on have a 1 where the first of n digits is, unless that is the last. */
    static const char firsts[2 * DIGITS] = {[DIGITS] = 1};
    const __m256i all_but_last = _mm256_srli_si256(_mm256_set1_epi8(-1), 1);
    __m256i first =
        _mm256_loadu2_m128i((const void *)(firsts + other.size), (const void *)(firsts + one.size));
    return _mm256_subs_epu8(_mm256_and_si256(first, all_but_last), digits);
}

AVX2 static inline __m256i join_in_fours(__m256i digits)
{
    __m256i pairs = _mm256_maddubs_epi16(digits, _mm256_set1_epi16(1 << 8 | 10));
    return _mm256_madd_epi16(pairs, _mm256_set1_epi32(1 << 16 | 100));
}

/* Four at a time, while they have no sign. */
AVX2 static size_t parse_unsigned(const char *data, const struct gang_cell *cells, size_t stride,
                                  size_t count, int64_t *out)
{
    size_t done = 0;
    for (; done + 4 <= count; done += 4, cells += 4 * stride) {
        struct gang_cell a = cells[0], b = cells[stride], c = cells[2 * stride],
                         d = cells[3 * stride];
        if (((a.size - 1) | (b.size - 1) | (c.size - 1) | (d.size - 1)) >= DIGITS)
            break;
        __m256i even = load_digits(data, a, c), odd = load_digits(data, b, d);
        __m256i excess = _mm256_subs_epu8(_mm256_max_epu8(even, odd), _mm256_set1_epi8(9));
        excess = _mm256_or_si256(
            excess, _mm256_or_si256(find_padding(even, a, c), find_padding(odd, b, d)));
        if (!_mm256_testz_si256(excess, excess))
            break;
        __m256i fours = _mm256_packus_epi32(join_in_fours(even), join_in_fours(odd));
        __m256i eights = _mm256_madd_epi16(fours, _mm256_set1_epi32(1 << 16 | 10000));
        __m256i high = _mm256_mul_epu32(eights, _mm256_set1_epi64x(100000000));
        _mm256_storeu_si256((void *)(out + done),
                            _mm256_add_epi64(high, _mm256_srli_epi64(eights, 32)));
    }
    return done;
}
#endif

size_t gang_integers_parse(const char *data, const struct gang_cell *cells, size_t stride,
                           size_t count, int64_t *out)
{
    size_t done = 0;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2"))
        done = parse_unsigned(data, cells, stride, count, out);
#endif
    return done + gang_integers_parse_portable(data, cells + done * stride, stride, count - done,
                                               out + done);
}
