/* The passes that look at every byte of a text, each built for AVX2 and for any CPU. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct gang_simd {
    /* Sets bit i % 64 of marks[i / 64] if byte i is the separator, CR or LF, and clears the others,
     * in size / 64 + 1 words. */
    void (*mark)(const char *data, size_t size, char separator, uint64_t *marks);

    /* How many LFs there are, plus how many CRs that no LF follows. */
    size_t (*count_breaks)(const char *data, size_t size);

    bool (*is_ascii)(const char *data, size_t size);
};

extern const struct gang_simd gang_portable_simd;

/* The quickest that this CPU has. */
const struct gang_simd *gang_simd(void);

/* Goes through the marks of a text in order. */
struct gang_marks {
    const uint64_t *words;
    size_t word;
    uint64_t bits; /* those of words[word] that are still to come */
};

static inline void gang_marks_seek(struct gang_marks *marks, size_t position)
{
    marks->word = position / 64;
    marks->bits = marks->words[marks->word] & UINT64_MAX << position % 64;
}

/* The text's end is marked too, and nothing may be taken after that. */
static inline size_t gang_marks_take(struct gang_marks *marks)
{
    while (!marks->bits)
        marks->bits = marks->words[++marks->word];
    size_t position = marks->word * 64 + (size_t)__builtin_ctzll(marks->bits);
    marks->bits &= marks->bits - 1;
    return position;
}

struct gang_buffer;

/* Marks a text's line breaks, and the first byte of each separator, in `room`. A separator of one
 * space stands for tabs too. False if memory has run out. */
bool gang_marks_make(struct gang_marks *marks, struct gang_buffer *room, const char *data,
                     size_t size, const char *separator);

/* How many bytes at the start are UTF-8. */
size_t gang_scan_utf8(const char *data, size_t size);
