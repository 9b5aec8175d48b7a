#include "data/rows.h"

#include <stdlib.h>

const struct gang_column_facts gang_column_facts[GANG_COLUMN_TYPES] = {
    [GANG_COLUMN_DETECT] = {"detect"},
    [GANG_COLUMN_INT8] = {"int8", 1, INT8_MIN, INT8_MAX},
    [GANG_COLUMN_UINT8] = {"uint8", 1, 0, UINT8_MAX},
    [GANG_COLUMN_INT16] = {"int16", 2, INT16_MIN, INT16_MAX},
    [GANG_COLUMN_UINT16] = {"uint16", 2, 0, UINT16_MAX},
    [GANG_COLUMN_INT32] = {"int32", 4, INT32_MIN, INT32_MAX},
    [GANG_COLUMN_UINT32] = {"uint32", 4, 0, UINT32_MAX},
    [GANG_COLUMN_INT64] = {"int64", 8, INT64_MIN, INT64_MAX},
    [GANG_COLUMN_UINT64] = {"uint64", 8, 0, UINT64_MAX},
    [GANG_COLUMN_FLOAT32] = {"float32", 4},
    [GANG_COLUMN_FLOAT64] = {"float64", 8},
    [GANG_COLUMN_BOOL] = {"bool", 1, 0, 1},
    [GANG_COLUMN_TEXT] = {"str"},
    [GANG_COLUMN_BYTES] = {"bytes"},
};

static const int64_t *indices_of(const struct gang_buffer *buffer)
{
    return (const void *)buffer->data;
}

void gang_rows_init(struct gang_rows *rows, const struct gang_column *columns, size_t count)
{
    *rows = (struct gang_rows){.lanes = calloc(count + 1, sizeof *rows->lanes)};
    for (; rows->lanes && rows->lane_count < count; rows->lane_count++) {
        const struct gang_column *column = &columns[rows->lane_count];
        struct gang_lane *lane = &rows->lanes[rows->lane_count];
        lane->size = gang_column_facts[column->type].size;
        lane->width = column->is_ragged ? 0 : column->width;
        if (!lane->size)
            gang_lane_add_index(&lane->offsets, 0);
        if (!lane->width)
            gang_lane_add_index(&lane->splits, 0);
    }
}

bool gang_rows_are_whole(const struct gang_rows *rows)
{
    for (size_t i = 0; i < rows->lane_count; i++)
        if (rows->lanes[i].data.failed || rows->lanes[i].offsets.failed ||
            rows->lanes[i].splits.failed)
            return false;
    return rows->lanes != NULL;
}

/* Appends the `count` indices after from[0], moved so that that one would be the last of `to`. */
static void append_indices(struct gang_buffer *to, const int64_t *from, size_t count)
{
    int64_t *room = to->failed ? NULL : gang_lane_extend(to, count * sizeof *room);
    for (size_t i = 0; room && i < count; i++)
        room[i] = room[-1] + from[i + 1] - from[0];
}

static void append_to_lane(struct gang_lane *lane, const struct gang_lane *from, size_t first,
                           size_t count)
{
    size_t begin = first * lane->width, end = (first + count) * lane->width;
    if (!lane->width) {
        const int64_t *splits = indices_of(&from->splits) + first;
        append_indices(&lane->splits, splits, count);
        begin = (size_t)splits[0];
        end = (size_t)splits[count];
    }
    size_t start = begin * lane->size, size = (end - begin) * lane->size;
    if (!lane->size) {
        const int64_t *offsets = indices_of(&from->offsets);
        append_indices(&lane->offsets, offsets + begin, end - begin);
        start = (size_t)offsets[begin];
        size = (size_t)offsets[end] - start;
    }
    char *room = size ? gang_lane_extend(&lane->data, size) : NULL;
    if (room)
        memcpy(room, from->data.data + start, size);
}

void gang_rows_append(struct gang_rows *rows, const struct gang_rows *from, size_t first,
                      size_t count)
{
    for (size_t i = 0; i < rows->lane_count; i++)
        append_to_lane(&rows->lanes[i], &from->lanes[i], first, count);
    rows->count += count;
}

/* Each call has a constant `size`, so that the copy is one instruction. */
__attribute__((always_inline)) static inline void gather_fixed(struct gang_lane *lane,
                                                               const char *from, size_t size,
                                                               const uint32_t *which, size_t count)
{
    char *room = gang_lane_extend(&lane->data, count * size);
    for (size_t i = 0; room && i < count; i++)
        memcpy(room + i * size, from + which[i] * size, size);
}

void gang_rows_gather(struct gang_rows *rows, const struct gang_rows *from, const uint32_t *which,
                      size_t count)
{
    for (size_t i = 0; i < rows->lane_count; i++) {
        struct gang_lane *lane = &rows->lanes[i];
        size_t row_size = lane->size * lane->width;
        if (row_size == 8)
            gather_fixed(lane, from->lanes[i].data.data, 8, which, count);
        else if (row_size == 4)
            gather_fixed(lane, from->lanes[i].data.data, 4, which, count);
        else
            for (size_t row = 0; row < count; row++)
                append_to_lane(lane, &from->lanes[i], which[row], 1);
    }
    rows->count += count;
}

void gang_rows_truncate(struct gang_rows *rows, size_t count)
{
    if (!gang_rows_are_whole(rows))
        return;
    rows->count = count;
    for (size_t i = 0; i < rows->lane_count; i++) {
        struct gang_lane *lane = &rows->lanes[i];
        size_t values = count * lane->width;
        if (!lane->width) {
            values = (size_t)indices_of(&lane->splits)[count];
            lane->splits.size = (count + 1) * sizeof(int64_t);
        }
        if (!lane->size)
            lane->offsets.size = (values + 1) * sizeof(int64_t);
        lane->data.size =
            lane->size ? values * lane->size : (size_t)indices_of(&lane->offsets)[values];
    }
}

static size_t bytes_of_row(const struct gang_lane *lane, size_t row)
{
    size_t begin = row * lane->width, end = begin + lane->width, bytes = 0;
    if (!lane->width) {
        begin = (size_t)indices_of(&lane->splits)[row];
        end = (size_t)indices_of(&lane->splits)[row + 1];
        bytes = sizeof(int64_t);
    }
    if (lane->size)
        return bytes + (end - begin) * lane->size;
    const int64_t *offsets = indices_of(&lane->offsets);
    return bytes + (end - begin) * sizeof *offsets + (size_t)(offsets[end] - offsets[begin]);
}

size_t gang_rows_fitting(const struct gang_rows *rows, const uint32_t *which, size_t first,
                         size_t count, size_t room)
{
    size_t fixed = 0;
    bool are_alike = true;
    for (size_t i = 0; i < rows->lane_count; i++) {
        fixed += rows->lanes[i].size * rows->lanes[i].width;
        are_alike = are_alike && rows->lanes[i].size && rows->lanes[i].width;
    }
    if (are_alike)
        return fixed && room / fixed < count ? room / fixed : count;
    if (gang_rows_bytes(rows) <= room)
        return count;
    for (size_t done = 0; done < count; done++) {
        size_t bytes = 0;
        for (size_t i = 0; i < rows->lane_count; i++)
            bytes += bytes_of_row(&rows->lanes[i], which ? which[first + done] : first + done);
        if (bytes > room)
            return done;
        room -= bytes;
    }
    return count;
}

size_t gang_rows_bytes(const struct gang_rows *rows)
{
    size_t bytes = 0;
    for (size_t i = 0; i < rows->lane_count; i++)
        bytes +=
            rows->lanes[i].data.size + rows->lanes[i].offsets.size + rows->lanes[i].splits.size;
    return bytes;
}

void gang_rows_free(struct gang_rows *rows)
{
    for (size_t i = 0; i < rows->lane_count; i++) {
        gang_buffer_free(&rows->lanes[i].data);
        gang_buffer_free(&rows->lanes[i].offsets);
        gang_buffer_free(&rows->lanes[i].splits);
    }
    free(rows->lanes);
    *rows = (struct gang_rows){0};
}

struct gang_values gang_lane_values(const struct gang_lane *lane)
{
    return (struct gang_values){lane->data.data, gang_lane_value_count(lane),
                                indices_of(&lane->offsets), indices_of(&lane->splits)};
}
