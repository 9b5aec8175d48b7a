#include "data/formats.h"

#include "base/memory.h"
#include "data/magic.h"

static const struct gang_format *const formats[] = {
    [GANG_DATA_LINES] = &gang_lines_format,
    [GANG_DATA_CSV] = &gang_csv_format,
    [GANG_DATA_TFRECORD] = &gang_tfrecord_format,
};

const struct gang_format *gang_format_named(enum gang_data_format name)
{
    return formats[name];
}

const struct gang_format *gang_format_detect(struct gang_slice start)
{
    return gang_magic_is_tfrecord(start) ? &gang_tfrecord_format : &gang_lines_format;
}

size_t gang_formats_state_size(void)
{
    size_t largest = 0;
    for (size_t i = 0; i < GANG_COUNT(formats); i++)
        if (formats[i])
            largest = GANG_MAX(largest, formats[i]->state_size);
    return largest;
}
