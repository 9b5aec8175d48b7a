#include "data/csv/types.h"

#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"

#include <stdio.h>

#define AS_TEXT "the column \"%s\" is read as text, "

struct gang_column_advice gang_advise_column(const char *option, const char *column,
                                             const char *value)
{
    struct gang_column_advice advice;
    json_auto_t *name = gang_json_string(column);
    GANG_AUTO_FREE char *quoted = json_dumps(name, JSON_ENCODE_ANY);
    snprintf(advice.text, sizeof advice.text, "%s={%s: %s}", option, quoted ? quoted : column,
             value);
    return advice;
}

static int fail_ambiguous(const struct gang_marked_numbers *numbers, char mark,
                          struct gang_error *error)
{
    return gang_fail_as(error, GANG_ERROR_DATA,
                        "the %s in \"%s\" may mark decimals or thousands; give decimal=\"%c\" for "
                        "the first, or thousands=\"%c\" for the second",
                        mark == '.' ? "point" : "comma", numbers->example.text, mark, mark);
}

int gang_types_find_decimal(struct gang_dataset *dataset,
                            const struct gang_column_stats *column_stats, const bool *are_numbers,
                            size_t count, struct gang_error *error)
{
    struct gang_csv *csv = gang_csv(dataset);
    size_t sure_points = 0, sure_commas = 0;
    if (csv->notation.decimal)
        return 0;
    for (size_t i = 0; i < count; i++) {
        if (gang_column_stats_is_mostly_numeric(&column_stats[i])) {
            sure_points += column_stats[i].points.sure;
            sure_commas += column_stats[i].commas.sure;
        }
    }
    csv->notation.decimal = sure_commas > sure_points ? ',' : '.';
    if (sure_points || sure_commas || dataset->purpose.only_counts)
        return 0;
    /* Where semicolons separate, a point marks thousands as often as not. Elsewhere it rarely does.
     */
    bool doubts_points = gang_text_is(csv->dialect.separator, ";");
    for (size_t i = 0; i < count; i++) {
        if (!are_numbers[i] || !gang_column_stats_is_mostly_numeric(&column_stats[i]))
            continue;
        if (column_stats[i].commas.count)
            return fail_ambiguous(&column_stats[i].commas, ',', error);
        if (column_stats[i].points.count && doubts_points)
            return fail_ambiguous(&column_stats[i].points, '.', error);
    }
    return 0;
}

static const char *advice_for(const struct gang_column_stats *stats)
{
    if (stats->dressed < stats->texts)
        return "; if that stands for no value, list it in the option missing";
    if (strpbrk(stats->example.text, "%$"))
        return "";
    return "; the options thousands and decimal say how numbers are written";
}

/* A column of plain text needs no word. One that is largely numbers does. */
static void warn_of_text(struct gang_dataset *dataset, const char *name,
                         const struct gang_column_stats *stats)
{
    size_t values = gang_column_stats_numbers(stats) + stats->booleans;
    if (!stats->texts && values)
        gang_dataset_warn(dataset, AS_TEXT "since it has both numbers and booleans", name);
    else if (!stats->texts && stats->missing)
        gang_dataset_warn(dataset, AS_TEXT "since it has no values", name);
    else if (stats->texts && values + stats->dressed >= stats->texts - stats->dressed)
        gang_dataset_warn(dataset, AS_TEXT "since it has \"%s\"%s", name, stats->example.text,
                          advice_for(stats));
}

static enum gang_column_type choose_for_numbers(struct gang_dataset *dataset,
                                                const struct gang_column *column,
                                                const struct gang_column_stats *stats)
{
    const char *name = column->name;
    bool has_floats = gang_column_stats_floats(stats) || !stats->integers;
    bool has_gaps = stats->missing && !column->fill;
    /* NaN is a float of its own, unless that would cost the integers beside it their digits. */
    has_gaps = has_gaps || (stats->nans && !(column->fill && stats->long_integers));
    bool fits_float = !stats->long_integers;
    bool fits_integer = !has_floats && !has_gaps && !stats->past_int64 && !stats->huge;
    if (stats->padded && !fits_float && !fits_integer) {
        gang_dataset_warn(dataset, AS_TEXT "to keep its leading zeroes", name);
        return GANG_COLUMN_TEXT;
    }
    if (stats->padded) {
        gang_dataset_warn(
            dataset, AS_TEXT "to keep its leading zeroes; for numbers, give %s", name,
            gang_advise_column("types", name, fits_integer ? "\"int64\"" : "\"float64\"").text);
        return GANG_COLUMN_TEXT;
    }
    if (stats->huge || (stats->past_int64 && stats->negative) ||
        (stats->long_integers && has_floats)) {
        gang_dataset_warn(dataset, AS_TEXT "since no type of number holds all its digits", name);
        return GANG_COLUMN_TEXT;
    }
    if (stats->long_integers && has_gaps) {
        gang_dataset_warn(dataset,
                          AS_TEXT "since it has gaps, and float64 would round its integers; for "
                                  "integers, give %s",
                          name, gang_advise_column("fill", name, "0").text);
        return GANG_COLUMN_TEXT;
    }
    if (has_floats)
        return GANG_COLUMN_FLOAT64;
    if (!has_gaps)
        return stats->past_int64 ? GANG_COLUMN_UINT64 : GANG_COLUMN_INT64;
    gang_dataset_warn(dataset,
                      "the column \"%s\" is read as float64, with NaN where it has no value", name);
    return GANG_COLUMN_FLOAT64;
}

enum gang_column_type gang_types_choose(struct gang_dataset *dataset,
                                        const struct gang_column *column,
                                        const struct gang_column_stats *stats)
{
    size_t numbers = gang_column_stats_numbers(stats);
    bool is_mixed = stats->texts || (numbers && stats->booleans);
    /* A user who has bad rows skipped wants the few that are not numbers to be those. */
    bool is_numeric = is_mixed
                          ? dataset->skips_bad_rows && gang_column_stats_is_mostly_numeric(stats)
                          : numbers + stats->nans + stats->booleans > 0;
    if (!is_numeric) {
        warn_of_text(dataset, column->name, stats);
        return GANG_COLUMN_TEXT;
    }
    if (numbers >= stats->booleans)
        return choose_for_numbers(dataset, column, stats);
    if (column->fill || (!stats->missing && !stats->nans))
        return GANG_COLUMN_BOOL;
    gang_dataset_warn(dataset, AS_TEXT "since it has gaps; for booleans, give %s", column->name,
                      gang_advise_column("fill", column->name, "False").text);
    return GANG_COLUMN_TEXT;
}
