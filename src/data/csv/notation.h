/* What a cell's text means, given how its table writes values. Finding a column's type and
 * converting its cells both go by these, so that they agree. Every text is trimmed. */
#pragma once

#include "data/csv/state.h"

/* Copies the options. gang_notation_free frees it, even after a failure. */
int gang_notation_init(struct gang_notation *notation, const struct gang_data_options *options,
                       struct gang_error *error);
void gang_notation_free(struct gang_notation *notation);

/* Whether it is one of the words that the user gave for no value. -999.0 counts as -999. */
bool gang_notation_names_missing(const struct gang_notation *notation, struct gang_slice text);

/* The text less its thousands marks, in `room`, if they stand between groups of three digits. Any
 * other text is returned as it is. */
struct gang_slice gang_notation_ungroup(const struct gang_notation *notation,
                                        struct gang_slice text, struct gang_label *room);

/* How many digits a text starts with. */
static inline size_t gang_count_digits(struct gang_slice text)
{
    size_t count = 0;
    while (count < text.size && (unsigned)(text.data[count] - '0') < 10)
        count++;
    return count;
}

/* Whether it is digits with a zero in front, as a postcode may be. A number would lose that. */
static inline bool gang_cell_is_padded(struct gang_slice text)
{
    return text.size > 1 && text.data[0] == '0' && gang_count_digits(text) == text.size;
}

/* Whether it is a whole number that a float64 may round: one past 2^53, as ids often are. */
bool gang_cell_is_long_integer(struct gang_slice text, char decimal);
