#include "data/simd.h"

#include "base/buffer.h"
#include "base/bytes.h"
#include "base/memory.h"
#include "base/text.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#define INLINE __attribute__((always_inline)) static inline
#define EACH_BYTE 0x0101010101010101U

enum {
    BLOCK = 64,
    STREAMS = 4,
    AHEAD = 1024,
    UTF8_STEP = 256,
};

/* All that a CPU family supplies: which of a block's bytes are `byte`, as bits. */
typedef uint64_t match_block(const char *block, char byte);

INLINE uint64_t match_portable(const char *block, char byte)
{
    const uint64_t low = EACH_BYTE * 0x7f;
    uint64_t bits = 0;
    for (size_t i = 0; i < BLOCK; i += 8) {
        uint64_t word = gang_load_le64(block + i) ^ EACH_BYTE * (uint8_t)byte;
        uint64_t zeroes = ~(((word & low) + low) | word | low); /* the top bit of each that is 0 */
        bits |= (zeroes >> 7) * 0x0102040810204080U >> 56 << i; /* gathered into one byte */
    }
    return bits;
}

INLINE uint64_t marks_of(match_block *match, const char *block, char separator)
{
    return match(block, separator) | match(block, '\n') | match(block, '\r');
}

INLINE void mark(match_block *match, const char *data, size_t size, char separator, uint64_t *marks)
{
    for (; size >= BLOCK; data += BLOCK, size -= BLOCK)
        *marks++ = marks_of(match, data, separator);
    char last[BLOCK] = {0};
    memcpy(last, data, size);
    *marks = marks_of(match, last, separator) & ~(UINT64_MAX << size);
}

/* An LF, a CR, or a CR with its LF, makes this true of exactly one pair of bytes. Only an LF that
 * begins the text and a CR that ends it are in no such pair. */
INLINE bool has_break(const char *pair)
{
    return (pair[0] == '\r') | (pair[1] == '\n');
}

/* The compiler vectorizes this by itself. Each lane counts in a byte, until that may be full.
 *
 * It waits for memory, and a CPU's prefetcher starts afresh at every page. So it goes through a few
 * parts of the text side by side, which keeps more lines on their way. */
INLINE size_t count_breaks(const char *data, size_t size)
{
    size_t part = size ? (size - 1) / STREAMS / BLOCK * BLOCK : 0, count = 0, at = 0;
    while (at < part) {
        uint8_t lanes[BLOCK] = {0};
        for (size_t end = GANG_MIN(at + UINT8_MAX / STREAMS * BLOCK, part); at < end; at += BLOCK) {
            for (size_t stream = 0; stream < STREAMS; stream++) {
                const char *block = data + stream * part + at;
                __builtin_prefetch(block + AHEAD);
                for (size_t i = 0; i < BLOCK; i++)
                    lanes[i] += has_break(block + i);
            }
        }
        for (size_t i = 0; i < BLOCK; i++)
            count += lanes[i];
    }
    for (at = STREAMS * part; at + 1 < size; at++)
        count += has_break(data + at);
    return size ? count + (data[0] == '\n') + (data[size - 1] == '\r') : 0;
}

INLINE bool is_ascii(const char *data, size_t size)
{
    uint8_t any = 0;
    for (size_t i = 0; i < size; i++)
        any |= (uint8_t)data[i];
    return any < 0x80;
}

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define DEFINE_SIMD(family, attributes)                                                            \
    attributes static void mark_##family(const char *data, size_t size, char separator,            \
                                         uint64_t *marks)                                          \
    {                                                                                              \
        mark(match_##family, data, size, separator, marks);                                        \
    }                                                                                              \
    attributes static size_t count_breaks_##family(const char *data, size_t size)                  \
    {                                                                                              \
        return count_breaks(data, size);                                                           \
    }                                                                                              \
    attributes static bool is_ascii_##family(const char *data, size_t size)                        \
    {                                                                                              \
        return is_ascii(data, size);                                                               \
    }                                                                                              \
    const struct gang_simd gang_##family##_simd = {mark_##family, count_breaks_##family,           \
                                                   is_ascii_##family};
/* NOLINTEND(bugprone-macro-parentheses) */

DEFINE_SIMD(portable, )

#ifdef __x86_64__
#define AVX2 __attribute__((target("avx2,popcnt")))

AVX2 INLINE uint64_t match_avx2(const char *block, char byte)
{
    __m256i wanted = _mm256_set1_epi8(byte);
    __m256i first = _mm256_cmpeq_epi8(_mm256_loadu_si256((const void *)block), wanted);
    __m256i second = _mm256_cmpeq_epi8(_mm256_loadu_si256((const void *)(block + 32)), wanted);
    return (uint32_t)_mm256_movemask_epi8(first) | (uint64_t)(uint32_t)_mm256_movemask_epi8(second)
                                                       << 32;
}

DEFINE_SIMD(avx2, AVX2)
#endif

const struct gang_simd *gang_simd(void)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2"))
        return &gang_avx2_simd;
#endif
    return &gang_portable_simd;
}

/* Of the marks on a long separator's first byte, keeps those where all of it stands. */
static void keep_whole_separators(uint64_t *words, const char *data, size_t size,
                                  const char *separator)
{
    size_t length = strlen(separator), free_from = 0;
    for (size_t word = 0; word <= size / BLOCK; word++) {
        for (uint64_t bits = words[word]; bits; bits &= bits - 1) {
            size_t at = word * BLOCK + (size_t)__builtin_ctzll(bits);
            if (data[at] != separator[0])
                continue;
            if (at >= free_from && at + length <= size && memcmp(data + at, separator, length) == 0)
                free_from = at + length;
            else
                words[word] &= ~((uint64_t)1 << at % BLOCK);
        }
    }
}

static void mark_tabs(uint64_t *words, const char *data, size_t size)
{
    for (const char *tab = data; (tab = memchr(tab, '\t', size - (size_t)(tab - data))); tab++) {
        size_t at = (size_t)(tab - data);
        words[at / BLOCK] |= (uint64_t)1 << at % BLOCK;
    }
}

bool gang_marks_make(struct gang_marks *marks, struct gang_buffer *room, const char *data,
                     size_t size, const char *separator)
{
    uint64_t *words = (void *)gang_buffer_reserve(room, (size / BLOCK + 1) * sizeof *words);
    if (!words)
        return false;
    gang_simd()->mark(data, size, separator[0], words);
    if (separator[1])
        keep_whole_separators(words, data, size, separator);
    else if (separator[0] == ' ')
        mark_tabs(words, data, size);
    words[size / BLOCK] |= (uint64_t)1 << size % BLOCK;
    *marks = (struct gang_marks){words, 0, words[0]};
    return true;
}

size_t gang_scan_utf8(const char *data, size_t size)
{
    const struct gang_simd *simd = gang_simd();
    for (size_t valid = 0, step; valid < size; valid += step) {
        step = GANG_MIN(size - valid, UTF8_STEP);
        if (!simd->is_ascii(data + valid, step) &&
            !(step = gang_text_valid_length(data + valid, step)))
            return valid;
    }
    return size;
}
