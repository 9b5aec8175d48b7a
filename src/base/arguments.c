#include "base/arguments.h"

#include "base/text.h"
#include "base/units.h"

#include <limits.h>

bool gang_option_is_in(const struct gang_option *option, const struct gang_option *table)
{
    for (; table->name; table++)
        if (option == table)
            return true;
    return false;
}

const char *gang_option_value(const struct gang_arguments *arguments, const char *name)
{
    for (int i = arguments->given_count - 1; i >= 0; i--)
        if (gang_text_is(arguments->given[i].option->name, name))
            return arguments->given[i].value;
    return NULL;
}

int gang_option_number(const struct gang_arguments *arguments, const char *name, int *number,
                       struct gang_error *error)
{
    const char *text = gang_option_value(arguments, name);
    int64_t value = -1;
    if (text && (!gang_integer_parse(text, &value) || value < 0 || value > INT_MAX))
        return gang_fail(error, "%s: \"%s\" is not a whole number from 0 up", name, text);
    *number = (int)value;
    return 0;
}
