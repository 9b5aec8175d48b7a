/* Rows in memory, stored by column. */
#pragma once

#include "base/buffer.h"
#include "base/bytes.h"

#include <gangline/data.h>

struct gang_column_facts {
    const char *name;
    size_t size; /* 0 for text and bytes */
    int64_t least;
    uint64_t most; /* 0 for what is not an integer or a boolean */
};

enum {
    GANG_COLUMN_TYPES = GANG_COLUMN_BYTES + 1
};

extern const struct gang_column_facts gang_column_facts[GANG_COLUMN_TYPES];

static inline bool gang_column_is_float(enum gang_column_type type)
{
    return type == GANG_COLUMN_FLOAT32 || type == GANG_COLUMN_FLOAT64;
}

static inline bool gang_column_is_string(enum gang_column_type type)
{
    return type == GANG_COLUMN_TEXT || type == GANG_COLUMN_BYTES;
}

static inline void gang_integer_store(void *out, size_t size, uint64_t value)
{
    if (size == 8)
        *(uint64_t *)out = value;
    else if (size == 4)
        *(uint32_t *)out = (uint32_t)value;
    else if (size == 2)
        *(uint16_t *)out = (uint16_t)value;
    else
        *(uint8_t *)out = (uint8_t)value;
}

/* One column's values. `offsets` and `splits` are as in struct gang_values, and start with a 0. */
struct gang_lane {
    size_t size;  /* of a value, or 0 for strings */
    size_t width; /* values to a row, or 0 if it is ragged */
    struct gang_buffer data, offsets, splits;
};

struct gang_rows {
    size_t count;
    size_t lane_count;
    struct gang_lane *lanes;
};

/* These go on when memory has run out; gang_rows_are_whole tells afterwards. */
void gang_rows_init(struct gang_rows *rows, const struct gang_column *columns, size_t count);
void gang_rows_append(struct gang_rows *rows, const struct gang_rows *from, size_t first,
                      size_t count);
void gang_rows_gather(struct gang_rows *rows, const struct gang_rows *from, const uint32_t *which,
                      size_t count);
bool gang_rows_are_whole(const struct gang_rows *rows);

/* Keeps the first `count` rows, and drops what any lane has past them. */
void gang_rows_truncate(struct gang_rows *rows, size_t count);

/* How many of `count` rows fit in `room` bytes. They are those from `first` on: in `which`, or if
 * that is NULL in their own order. */
size_t gang_rows_fitting(const struct gang_rows *rows, const uint32_t *which, size_t first,
                         size_t count, size_t room);

size_t gang_rows_bytes(const struct gang_rows *rows);
void gang_rows_free(struct gang_rows *rows);

struct gang_values gang_lane_values(const struct gang_lane *lane);

/* As gang_buffer_reserve, but without a call in the usual case, and the bytes count at once. */
static inline void *gang_lane_extend(struct gang_buffer *buffer, size_t size)
{
    char *room = buffer->capacity - buffer->size > size ? buffer->data + buffer->size
                                                        : gang_buffer_reserve(buffer, size);
    buffer->size += room ? size : 0;
    return room;
}

static inline void gang_lane_add_index(struct gang_buffer *indices, size_t index)
{
    int64_t *room = gang_lane_extend(indices, sizeof *room);
    if (room)
        *room = (int64_t)index;
}

static inline void gang_lane_add_string(struct gang_lane *lane, struct gang_slice string)
{
    char *room = string.size ? gang_lane_extend(&lane->data, string.size) : NULL;
    if (room)
        memcpy(room, string.data, string.size);
    gang_lane_add_index(&lane->offsets, lane->data.size);
}

static inline size_t gang_lane_value_count(const struct gang_lane *lane)
{
    return lane->size ? lane->data.size / lane->size : lane->offsets.size / sizeof(int64_t) - 1;
}
