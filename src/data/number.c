#include "data/number.h"

#include "base/memory.h"
#include "data/rows.h"

#include <locale.h>
#include <math.h>

enum {
    MOST_DIGITS = 19,   /* that 64 bits always hold */
    LARGEST_POWER = 27, /* of five, that 64 bits hold */
    EXACT_POWER = 22,   /* of ten, that a double holds */
    EXACT_SINGLE_POWER = 10,
    LONGEST_MISSING = 8,
    HUGE_EXPONENT = 100000,
};

__extension__ typedef unsigned __int128 uint128;

static uint64_t powers_of_five[LARGEST_POWER + 1];
static double powers_of_ten[EXACT_POWER + 1];
static locale_t plain_locale;

__attribute__((constructor)) static void prepare(void)
{
    for (int i = 0; i <= LARGEST_POWER; i++)
        powers_of_five[i] = i ? powers_of_five[i - 1] * 5 : 1;
    for (int i = 0; i <= EXACT_POWER; i++)
        powers_of_ten[i] = i ? powers_of_ten[i - 1] * 10 : 1;
    plain_locale = newlocale(LC_ALL_MASK, "C", NULL);
}

static bool is_word(struct gang_slice cell, const char *word)
{
    return cell.size == strlen(word) &&
           strncasecmp_l(cell.data, word, cell.size, plain_locale) == 0;
}

struct gang_slice gang_cell_trim(struct gang_slice cell)
{
    while (cell.size && (cell.data[0] == ' ' || cell.data[0] == '\t'))
        gang_slice_take(&cell, 1);
    while (cell.size && (cell.data[cell.size - 1] == ' ' || cell.data[cell.size - 1] == '\t'))
        cell.size--;
    return cell;
}

bool gang_cell_is_missing(struct gang_slice cell)
{
    static const char *const words[] = {
        "",  "na", "n/a", "#n/a",   "#na",     "<na>",    "null",     "none",    "\\n",
        "?", "-",  "--",  "1.#ind", "-1.#ind", "1.#qnan", "-1.#qnan", "#n/a n/a"};
    for (size_t i = 0; cell.size <= LONGEST_MISSING && i < GANG_COUNT(words); i++)
        if (is_word(cell, words[i]))
            return true;
    return false;
}

static bool take_sign(struct gang_slice *cell)
{
    bool is_negative = cell->size && cell->data[0] == '-';
    gang_slice_take(cell, is_negative || (cell->size && cell->data[0] == '+'));
    return is_negative;
}

static bool starts_with_digit(struct gang_slice cell)
{
    return cell.size && (unsigned)(cell.data[0] - '0') < 10;
}

/* Adds the digits at the start of the cell to *value, which may wrap. Returns how many. */
static size_t take_digits(struct gang_slice *cell, uint64_t *value)
{
    size_t before = cell->size;
    while (cell->size >= 8) {
        uint64_t bad = 0;
        uint64_t eight = gang_eight_digits(cell->data + 8, UINT64_MAX, &bad);
        if (bad)
            break;
        *value = *value * 100000000 + eight;
        gang_slice_take(cell, 8);
    }
    while (starts_with_digit(*cell))
        *value = *value * 10 + (uint64_t)(*gang_slice_take(cell, 1).data - '0');
    return before - cell->size;
}

/* digits × 10^exponent, in a form that one conversion of an integer rounds rightly: as a 64-bit
 * integer whose last bit tells if anything was cut off, times a power of two. */
static uint64_t to_binary(uint64_t digits, int exponent, int *power_of_two)
{
    uint64_t five = powers_of_five[abs(exponent)];
    if (exponent >= 0) {
        uint128 product = (uint128)digits * five;
        int cut = product >> 64 ? 64 - __builtin_clzll((uint64_t)(product >> 64)) : 0;
        *power_of_two = exponent + cut;
        return (uint64_t)(product >> cut) | ((product & (((uint128)1 << cut) - 1)) != 0);
    }
    int shift = __builtin_clzll(digits) + 63 - __builtin_clzll(five); /* the quotient just fits */
    uint128 dividend = (uint128)digits << shift;
    uint64_t quotient = (uint64_t)(dividend / five);
    *power_of_two = exponent - shift;
    return quotient | ((uint128)quotient * five != dividend);
}

static double two_to_the(int power)
{
    uint64_t bits = (uint64_t)(1023 + power) << 52;
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* The value is already rounded to a float's precision if `is_single`. */
static double scale(uint64_t digits, int exponent, bool is_single)
{
    /* Where both are exact, one operation rounds once. */
    if (!is_single && digits >> 53 == 0 && abs(exponent) <= EXACT_POWER)
        return exponent < 0 ? (double)digits / powers_of_ten[-exponent]
                            : (double)digits * powers_of_ten[exponent];
    if (is_single && digits >> 24 == 0 && exponent <= 0 && exponent >= -EXACT_SINGLE_POWER)
        return (float)digits / (float)powers_of_ten[-exponent];
    if (!digits)
        return 0;
    int power;
    uint64_t bits = to_binary(digits, exponent, &power);
    return (is_single ? (float)bits : (double)bits) * two_to_the(power);
}

static double ask_libc(struct gang_slice text, char decimal, bool is_single)
{
    GANG_AUTO_FREE char *copy = strndup(text.data, text.size);
    char *point = copy ? strchr(copy, decimal) : NULL;
    if (point)
        *point = '.';
    if (!copy)
        return INFINITY;
    return is_single ? strtof_l(copy, NULL, plain_locale) : strtod_l(copy, NULL, plain_locale);
}

static bool take_exponent(struct gang_slice *cell, int64_t *exponent)
{
    if (!cell->size || (cell->data[0] | 0x20) != 'e')
        return true;
    gang_slice_take(cell, 1);
    bool is_negative = take_sign(cell);
    bool has_digits = starts_with_digit(*cell);
    int64_t written = 0;
    for (; starts_with_digit(*cell); gang_slice_take(cell, 1))
        written = GANG_MIN(written * 10 + cell->data[0] - '0', (int64_t)HUGE_EXPONENT << 32);
    *exponent += is_negative ? -written : written;
    return has_digits;
}

static size_t count_leading_zeroes(struct gang_slice cell, char decimal)
{
    size_t zeroes = 0;
    for (size_t i = 0; i < cell.size && (cell.data[i] == '0' || cell.data[i] == decimal); i++)
        zeroes += cell.data[i] == '0';
    return zeroes;
}

static enum gang_number_result read_magnitude(struct gang_slice cell, bool is_single, char decimal,
                                              double *value)
{
    struct gang_slice rest = cell;
    uint64_t digits = 0;
    size_t count = take_digits(&rest, &digits), after_point = 0;
    if (rest.size && rest.data[0] == decimal) {
        gang_slice_take(&rest, 1);
        count += after_point = take_digits(&rest, &digits);
    }
    if (!count) {
        *value = is_word(cell, "nan") ? NAN : INFINITY;
        bool is_named = isnan(*value) || is_word(cell, "inf") || is_word(cell, "infinity");
        return is_named ? GANG_NUMBER : GANG_NOT_A_NUMBER;
    }
    int64_t exponent = -(int64_t)after_point;
    if (!take_exponent(&rest, &exponent) || rest.size)
        return GANG_NOT_A_NUMBER;
    bool fits = count <= MOST_DIGITS || count - count_leading_zeroes(cell, decimal) <= MOST_DIGITS;
    *value = fits && llabs(exponent) <= LARGEST_POWER ? scale(digits, (int)exponent, is_single)
                                                      : ask_libc(cell, decimal, is_single);
    return (is_single ? isinf((float)*value) : isinf(*value)) ? GANG_OUT_OF_RANGE : GANG_NUMBER;
}

enum gang_number_result gang_float_parse(struct gang_slice cell, bool is_single, char decimal,
                                         void *out)
{
    bool is_negative = take_sign(&cell);
    double value = 0;
    enum gang_number_result result = read_magnitude(cell, is_single, decimal, &value);
    value = is_negative ? -value : value;
    if (is_single)
        *(float *)out = (float)value;
    else
        *(double *)out = value;
    return result;
}

static enum gang_number_result parse_integer(struct gang_slice cell, enum gang_column_type type,
                                             char decimal, void *out)
{
    bool is_negative = take_sign(&cell), overflows = false;
    uint64_t magnitude = 0;
    if (!starts_with_digit(cell))
        return GANG_NOT_A_NUMBER;
    for (; starts_with_digit(cell); gang_slice_take(&cell, 1))
        overflows = __builtin_mul_overflow(magnitude, 10, &magnitude) ||
                    __builtin_add_overflow(magnitude, cell.data[0] - '0', &magnitude) || overflows;
    for (size_t i = 0; i < cell.size; i++)
        if (cell.data[i] != (i ? '0' : decimal))
            return GANG_NOT_A_NUMBER;
    const struct gang_column_facts *facts = &gang_column_facts[type];
    if (overflows || magnitude > (is_negative ? -(uint64_t)facts->least : facts->most))
        return GANG_OUT_OF_RANGE;
    gang_integer_store(out, facts->size, is_negative ? -magnitude : magnitude);
    return GANG_NUMBER;
}

enum gang_number_result gang_number_parse(struct gang_slice cell, enum gang_column_type type,
                                          char decimal, void *out)
{
    if (gang_column_is_float(type))
        return gang_float_parse(cell, type == GANG_COLUMN_FLOAT32, decimal, out);
    if (type == GANG_COLUMN_BOOL && (is_word(cell, "true") || is_word(cell, "false"))) {
        *(uint8_t *)out = is_word(cell, "true");
        return GANG_NUMBER;
    }
    return parse_integer(cell, type, decimal, out);
}
