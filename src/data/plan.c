#include "data/plan.h"

#include "base/memory.h"

static int append(struct gang_plan *plan, struct gang_span span, struct gang_error *error)
{
    if (plan->count == plan->capacity) {
        size_t capacity = 2 * plan->count + 4;
        struct gang_span *spans = realloc(plan->spans, capacity * sizeof *spans);
        if (!spans)
            return gang_fail_memory(error);
        plan->spans = spans;
        plan->capacity = capacity;
    }
    plan->spans[plan->count++] = span;
    return 0;
}

int gang_plan_add(struct gang_plan *plan, struct gang_span span, struct gang_error *error)
{
    if (plan->count > 0) {
        struct gang_span *last = &plan->spans[plan->count - 1];
        if (last->file == span.file && last->end == span.begin) {
            last->end = span.end;
            return 0;
        }
    }
    return span.begin < span.end ? append(plan, span, error) : 0;
}

int gang_plan_cut(struct gang_plan *plan, uint64_t size, struct gang_error *error)
{
    GANG_AUTO_FREE struct gang_span *whole = plan->spans;
    size_t count = plan->count;
    plan->spans = NULL;
    plan->count = plan->capacity = 0;
    for (size_t i = 0; i < count; i++) {
        for (struct gang_span piece = whole[i]; piece.begin < whole[i].end;
             piece.begin = piece.end) {
            piece.end = GANG_MIN(piece.begin - piece.begin % size + size, whole[i].end);
            if (append(plan, piece, error) < 0)
                return -1;
        }
    }
    return 0;
}

uint64_t gang_plan_bytes(const struct gang_plan *plan)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < plan->count; i++)
        bytes += plan->spans[i].end - plan->spans[i].begin;
    return bytes;
}

void gang_plan_free(struct gang_plan *plan)
{
    free(plan->spans);
    *plan = (struct gang_plan){0};
}
