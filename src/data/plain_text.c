#include "data/plain_text.h"

#include <string.h>

size_t gang_lines_next(struct gang_slice bytes, bool ends_file)
{
    const char *feed = memchr(bytes.data, '\n', bytes.size);
    const char *before = memchr(bytes.data, '\r', feed ? (size_t)(feed - bytes.data) : bytes.size);
    if (feed && (!before || before + 1 == feed))
        return (size_t)(feed + 1 - bytes.data);
    if (before && (ends_file || before + 1 < bytes.data + bytes.size))
        return (size_t)(before + 1 - bytes.data);
    return SIZE_MAX;
}

struct gang_slice gang_skip_byte_order_mark(struct gang_slice text)
{
    const struct gang_slice mark = gang_slice_of("\xef\xbb\xbf");
    if (text.size >= mark.size && memcmp(text.data, mark.data, mark.size) == 0)
        gang_slice_take(&text, mark.size);
    return text;
}

bool gang_line_is_hollow(struct gang_slice line, const char *separator)
{
    size_t length = strlen(separator);
    while (line.size) {
        if (line.size >= length && memcmp(line.data, separator, length) == 0)
            gang_slice_take(&line, length);
        else if (line.data[0] && strchr(" \t\r\n", line.data[0]))
            gang_slice_take(&line, 1);
        else
            return false;
    }
    return true;
}
