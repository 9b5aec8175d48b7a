#include "data/options.h"

#include "base/memory.h"
#include "data/dataset.h"

enum {
    LARGEST_BUFFER = 256 << 20,
    MOST_THREADS = 256,
};

static const char *find_bad_separator(const struct gang_data_options *options)
{
    const char single[] = {(char)options->separator, '\0'};
    const char *separator = options->long_separator ? options->long_separator : single;
    if (options->long_separator &&
        (options->separator || !*separator || strlen(separator) > GANG_LONGEST_SEPARATOR))
        return "a separator has 1 to 8 bytes, and is given once";
    if (strpbrk(separator, "\r\n"))
        return "a separator has no line break";
    const int others[] = {options->quote ?: '"', options->comment, options->escape};
    for (size_t i = 0; i < GANG_COUNT(others); i++)
        if (others[i] > 0 && strchr(separator, others[i]))
            return "the separator cannot also be the quote, the escape or the comment mark";
    return NULL;
}

static const char *find_bad_character(const struct gang_data_options *options)
{
    const int characters[] = {options->separator, options->quote, options->escape,
                              options->comment};
    for (size_t i = 0; i < GANG_COUNT(characters); i++) {
        int one = characters[i];
        if (one == '\n' || one == '\r' || one > INT8_MAX || one < (i ? GANG_NO_CHARACTER : 0))
            return "separator, quote, escape and comment are each one ASCII character";
    }
    if (options->decimal && options->decimal != '.' && options->decimal != ',')
        return "decimal is \".\" or \",\"";
    if (options->thousands &&
        (options->thousands < 0 || options->thousands > INT8_MAX ||
         !strchr(".,' _", options->thousands) || options->thousands == options->decimal))
        return "thousands is a point, a comma, an apostrophe, a space or an underscore, and not "
               "the decimal mark";
    return find_bad_separator(options);
}

static bool are_sound(const struct gang_column *columns, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if ((unsigned)columns[i].type >= GANG_COLUMN_TYPES ||
            columns[i].width > GANG_LARGEST_RECORD_LIMIT || !GANG_IS_ZERO(columns[i].reserved))
            return false;
    return true;
}

static const char *find_bad_option(const struct gang_data_options *options)
{
    if (!options->path_count)
        return "there is no path to read";
    if ((unsigned)options->format > GANG_DATA_TFRECORD || !GANG_IS_ZERO(options->reserved) ||
        (unsigned)options->skip_empty_rows > GANG_NO ||
        (unsigned)options->other_type >= GANG_COLUMN_TYPES ||
        !are_sound(options->columns, options->column_count) ||
        !are_sound(options->types, options->type_count))
        return "a format, a type or a width is out of range, or a reserved field is not zero";
    if (options->record_limit > GANG_LARGEST_RECORD_LIMIT || options->buffer_size > LARGEST_BUFFER)
        return "record_limit is at most 1 GiB, and buffer_size at most 256 MiB";
    if (options->threads < 0 || options->threads > MOST_THREADS)
        return "threads is from 1 to 256";
    return find_bad_character(options);
}

int gang_data_options_check(const struct gang_data_options *options, struct gang_error *error)
{
    const char *problem = find_bad_option(options);
    if (problem)
        return gang_fail_as(error, GANG_ERROR_ARGUMENT, "%s", problem);
    return 0;
}
