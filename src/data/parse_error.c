#include "data/parse_error.h"

#include "base/memory.h"
#include "base/text.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>

enum {
    LONGEST_EXCERPT = 40,
};

int gang_parse_fail(struct gang_parse *parse, size_t offset, const char *format, ...)
{
    char text[sizeof parse->error.text];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    parse->used = offset;
    return gang_fail_as(&parse->error, GANG_ERROR_DATA, "%s", text);
}

int gang_parse_fail_too_long(struct gang_parse *parse, size_t offset)
{
    const struct gang_dataset *dataset = parse->dataset;
    return gang_parse_fail(parse, offset, "a record is longer than %s, which is %s%s",
                           dataset->purpose.advises_flags ? "--record-limit" : "record_limit",
                           gang_size_label((int64_t)dataset->record_limit).text,
                           dataset->format->too_long_hint ?: "");
}

int gang_parse_fail_encoding(struct gang_parse *parse, size_t offset, char byte)
{
    return gang_parse_fail(parse, offset,
                           "the byte 0x%02x is not UTF-8; if the file is Latin-1 or from Windows, "
                           "give encoding=\"cp1252\", or else encoding=\"bytes\"",
                           (uint8_t)byte);
}

struct gang_label gang_advise(const struct gang_dataset *dataset, const char *name,
                              const char *value)
{
    static const struct {
        const char *python, *flag;
    } constants[] = {{"True", "yes"}, {"False", "no"}, {"None", "none"},
                     {"\\", "'\\'"},  {";", "';'"},    {"|", "'|'"}};
    struct gang_label label;
    if (!dataset->purpose.advises_flags) {
        bool is_bare = gang_text_is_among(value, "True False None") || isdigit((uint8_t)*value);
        snprintf(label.text, sizeof label.text, is_bare ? "%s=%s" : "%s=\"%s\"", name,
                 gang_text_is(value, "\\") ? "\\\\" : value);
        return label;
    }
    for (size_t i = 0; i < GANG_COUNT(constants); i++)
        if (gang_text_is(value, constants[i].python))
            value = constants[i].flag;
    snprintf(label.text, sizeof label.text, "--%s %s", name, value);
    for (char *at = label.text; *at != ' '; at++)
        if (*at == '_')
            *at = '-';
    return label;
}

struct gang_label gang_excerpt(struct gang_slice text)
{
    struct gang_label label = {{0}};
    size_t size = GANG_MIN(text.size, LONGEST_EXCERPT);
    for (size_t at = 0, valid = 0; at < size; at++) {
        if (at >= valid)
            valid = at + gang_text_valid_length(text.data + at, size - at);
        bool is_shown = at < valid && (uint8_t)text.data[at] >= ' ' && text.data[at] != '\x7f';
        label.text[at] = (char)(is_shown ? text.data[at] : '?');
    }
    if (size < text.size)
        memcpy(label.text + size, "...", sizeof "...");
    return label;
}
