/* A plan lists the parts of files that are to be read. shard.h makes one. */
#pragma once

#include "data/dataset.h"

/* Its ends are arbitrary offsets, unless the plan is exact; see boundary.h. Of a stream, the span
 * that begins at 0 has all. */
struct gang_span {
    size_t file;
    uint64_t begin, end;
};

struct gang_plan {
    struct gang_span *spans; /* in the files' order */
    size_t count, capacity;
    size_t stride, phase; /* of all their records, the shard has every stride-th, from `phase` */
    bool is_exact;
};

/* Joins it to the last span, if it follows on. */
int gang_plan_add(struct gang_plan *plan, struct gang_span span, struct gang_error *error);

/* Cuts the spans at every multiple of `size`. */
int gang_plan_cut(struct gang_plan *plan, uint64_t size, struct gang_error *error);

uint64_t gang_plan_bytes(const struct gang_plan *plan);
void gang_plan_free(struct gang_plan *plan);

/* Where part `index` begins, of `count` parts that differ by one at most. */
static inline uint64_t gang_part_begin(uint64_t total, uint64_t index, uint64_t count)
{
    return (uint64_t)(__extension__(unsigned __int128) total * index / count);
}
