#include "data/csv/notation.h"

#include "base/memory.h"
#include "data/number.h"

#include <math.h>

enum {
    GROUP = 3,
    EXACT_DIGITS = 15, /* that a float64 always holds */
    EXACT_BITS = 53,
};

/* NaN if the text is no number, or one that could not be told from its neighbours. */
static double number_of(struct gang_slice text, char decimal)
{
    double number;
    if (gang_float_parse(text, false, decimal, &number) != GANG_NUMBER ||
        gang_cell_is_long_integer(text, decimal))
        return NAN;
    return number;
}

int gang_notation_init(struct gang_notation *notation, const struct gang_data_options *options,
                       struct gang_error *error)
{
    *notation = (struct gang_notation){options->decimal, options->thousands};
    if (!notation->decimal && (notation->thousands == '.' || notation->thousands == ','))
        notation->decimal = notation->thousands == '.' ? ',' : '.';
    if (!(notation->missing = calloc(options->missing_count + 1, sizeof *notation->missing)))
        return gang_fail_memory(error);
    for (size_t i = 0; i < options->missing_count; i++) {
        struct gang_slice text = gang_cell_trim(gang_slice_of(options->missing[i]));
        if (!(text.data = strndup(text.data, text.size)))
            return gang_fail_memory(error);
        notation->missing[notation->missing_count++] =
            (struct gang_missing_word){text, number_of(text, '.')};
        if (gang_float_parse(text, false, '.', &(double){0}) == GANG_NUMBER ||
            gang_float_parse(text, false, ',', &(double){0}) == GANG_NUMBER)
            notation->has_missing_numbers = true;
    }
    return 0;
}

void gang_notation_free(struct gang_notation *notation)
{
    for (size_t i = 0; i < notation->missing_count; i++)
        free((char *)notation->missing[i].text.data);
    free(notation->missing);
}

bool gang_notation_names_missing(const struct gang_notation *notation, struct gang_slice text)
{
    double number = NAN;
    if (notation->has_missing_numbers) {
        bool has_comma = notation->decimal != '.' && memchr(text.data, ',', text.size);
        number = number_of(text, has_comma ? ',' : '.');
    }
    for (size_t i = 0; i < notation->missing_count; i++)
        if (gang_slice_equals(text, notation->missing[i].text) ||
            number == notation->missing[i].number)
            return true;
    return false;
}

struct gang_slice gang_notation_ungroup(const struct gang_notation *notation,
                                        struct gang_slice text, struct gang_label *room)
{
    if (!notation->thousands || !text.size || text.size > sizeof room->text)
        return text;
    struct gang_slice rest = text;
    gang_slice_take(&rest, rest.data[0] == '-' || rest.data[0] == '+');
    size_t first = gang_count_digits(rest);
    if (!first || first > GROUP || rest.data[0] == '0')
        return text;
    gang_slice_take(&rest, first);
    char *end = mempcpy(room->text, text.data, text.size - rest.size);
    while (rest.size && rest.data[0] == notation->thousands) {
        gang_slice_take(&rest, 1);
        if (gang_count_digits(rest) != GROUP)
            return text;
        end = mempcpy(end, gang_slice_take(&rest, GROUP).data, GROUP);
    }
    end = mempcpy(end, rest.data, rest.size);
    return (struct gang_slice){room->text, (size_t)(end - room->text)};
}

bool gang_cell_is_long_integer(struct gang_slice text, char decimal)
{
    gang_slice_take(&text, text.size && (text.data[0] == '-' || text.data[0] == '+'));
    size_t digits = gang_count_digits(text);
    uint64_t magnitude;
    if (digits <= EXACT_DIGITS)
        return false;
    if (gang_number_parse(text, GANG_COLUMN_UINT64, decimal, &magnitude) != GANG_NUMBER)
        return digits == text.size;
    if (magnitude <= (uint64_t)1 << EXACT_BITS)
        return false;
    /* With ".0" after it, it may be a float that was printed in full. That has few enough bits. */
    return digits == text.size || magnitude >> __builtin_ctzll(magnitude) >> EXACT_BITS;
}
