/* From a cell's text to a number. None of this depends on the locale. */
#pragma once

#include "base/bytes.h"

#include <gangline/data.h>

/* A cell must have this many readable bytes before its end, since digits are loaded in words. */
enum {
    GANG_CELL_MARGIN = 16
};

enum gang_number_result {
    GANG_NUMBER,
    GANG_NOT_A_NUMBER,
    GANG_OUT_OF_RANGE,
};

/* The value of the digits among the last eight bytes before `end`: those that `kept` has as 0xff.
 * If any of those is no digit, it sets a bit in *bad. */
static inline uint64_t gang_eight_digits(const char *end, uint64_t kept, uint64_t *bad)
{
    uint64_t digits = (gang_load_le64(end - 8) ^ 0x3030303030303030) & kept;
    *bad |= (digits | (digits + 0x7676767676767676)) & 0x8080808080808080;
    digits = (digits * (10 << 8 | 1)) >> 8 & 0x00ff00ff00ff00ff;    /* pairs */
    digits = (digits * (100 << 16 | 1)) >> 16 & 0x0000ffff0000ffff; /* fours */
    return (digits * (10000ULL << 32 | 1)) >> 32;
}

/* The 16 bytes from n on are a mask that keeps the last n. */
static const char gang_digit_window[32] __attribute__((nonstring)) =
    "\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"
    "\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff";

/* Reads up to 16 digits, without a branch on their number. */
static inline bool gang_digits_parse(const char *end, size_t count, uint64_t *value)
{
    const char *window = gang_digit_window;
    uint64_t bad = 0;
    *value = gang_eight_digits(end - 8, gang_load_le64(window + count), &bad) * 100000000 +
             gang_eight_digits(end, gang_load_le64(window + count + 8), &bad);
    return !bad;
}

/* The usual integer: up to 16 digits, perhaps behind a minus, and with no zero in front. */
static inline bool gang_integer_parse_quickly(struct gang_slice cell, int64_t *value)
{
    if (!cell.size || (cell.data[0] == '0' && cell.size > 1))
        return false;
    size_t is_negative = cell.data[0] == '-';
    size_t count = cell.size - is_negative;
    uint64_t magnitude;
    if (count - 1 >= 16 || !gang_digits_parse(cell.data + cell.size, count, &magnitude))
        return false;
    *value = is_negative ? -(int64_t)magnitude : (int64_t)magnitude;
    return true;
}

/* Writes a value of a numeric type, or a boolean, to `out`. Floats are correctly rounded. An
 * integer may be written as "3.0". It needs no margin. */
enum gang_number_result gang_number_parse(struct gang_slice cell, enum gang_column_type type,
                                          char decimal, void *out);

/* The same for a float alone, with less overhead. */
enum gang_number_result gang_float_parse(struct gang_slice cell, bool is_single, char decimal,
                                         void *out);

/* Without the spaces and tabs around it. */
struct gang_slice gang_cell_trim(struct gang_slice cell);

/* Whether a trimmed cell is empty, or one of the usual words for that, such as NA. */
bool gang_cell_is_missing(struct gang_slice cell);
