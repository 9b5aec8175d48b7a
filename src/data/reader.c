/* A pass over a shard: from the pipeline's rows to batches, shuffled if need be. */
#include "data/pipeline.h"

#include "base/memory.h"
#include "data/arrow/stream.h"
#include "data/boundary.h"
#include "data/shard.h"

#include <inttypes.h>

enum {
    SHUFFLED_PIECE = 1 << 20,
    SHUFFLED_AT_ONCE = 64 << 20,
};

struct gang_reader {
    struct gang_dataset *dataset;
    struct gang_pass pass;
    struct gang_plan plan;
    struct gang_pipeline *pipeline;
    struct gang_arrow_stream *stream; /* in place of the plan and the pipeline, for a table */
    uint64_t random;
    uint64_t seen; /* the pipeline's rows so far, this shard's or not */

    /* The rows that batches are being made of: all in order, or those that `order` lists. */
    const struct gang_rows *supply;
    struct gang_buffer order;
    bool is_ordered;
    size_t used, count;
    struct gang_rows pool; /* the supply, when shuffling */

    struct gang_rows batch;
    struct gang_values *values;
    uint64_t batches, records; /* given so far */
    struct gang_error failure;
};

/* SplitMix64. Its sequence is part of what a seed means, so it may not change. */
static uint64_t next_random(uint64_t *state)
{
    uint64_t bits = *state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

static size_t random_below(uint64_t *state, size_t limit)
{
    return (size_t)(__extension__(unsigned __int128) next_random(state) * limit >> 64);
}

static void shuffle_spans(struct gang_reader *reader)
{
    struct gang_span *spans = reader->plan.spans;
    for (size_t left = reader->plan.count; left > 1; left--) {
        size_t chosen = random_below(&reader->random, left);
        struct gang_span span = spans[chosen];
        spans[chosen] = spans[left - 1];
        spans[left - 1] = span;
    }
}

static int make_plan(struct gang_reader *reader, struct gang_error *error)
{
    const struct gang_dataset *dataset = reader->dataset;
    struct gang_plan *plan = &reader->plan;
    if (gang_shard_plan(plan, dataset, &reader->pass.shard, error) < 0)
        return -1;
    /* Shards that take turns at the records must all see them in one order. */
    bool shuffles_spans = reader->pass.shuffle && plan->stride == 1;
    uint64_t piece = dataset->buffer_size ? 2 * dataset->buffer_size : SHUFFLED_PIECE;
    if ((shuffles_spans && gang_plan_cut(plan, piece, error) < 0) ||
        (dataset->splits_by_scan && gang_plan_scan(plan, dataset, error) < 0))
        return -1;
    if (shuffles_spans)
        shuffle_spans(reader);
    return 0;
}

static int set_up(struct gang_reader *reader, const struct gang_dataset *dataset,
                  const struct gang_pass *pass, struct gang_error *error)
{
    *reader = (struct gang_reader){gang_dataset_hold(dataset), *pass, .random = pass->seed};
    reader->random = next_random(&reader->random) ^ pass->epoch;
    reader->random = next_random(&reader->random) ^ pass->shard.index;
    gang_rows_init(&reader->batch, dataset->columns, dataset->column_count);
    gang_rows_init(&reader->pool, dataset->columns, dataset->column_count);
    reader->values = calloc(dataset->column_count + 1, sizeof *reader->values);
    if (!pass->batch_size)
        return gang_fail_as(error, GANG_ERROR_ARGUMENT, "batch_size must be 1 or more");
    if (pass->batch_bytes && pass->batches)
        return gang_fail_as(error, GANG_ERROR_ARGUMENT, "batch_bytes does not go with batches");
    if (!GANG_IS_ZERO(pass->reserved))
        return gang_fail_as(error, GANG_ERROR_ARGUMENT, "the pass's reserved field is not zero");
    if (!reader->values || !gang_rows_are_whole(&reader->batch))
        return gang_fail_memory(error);
    if (dataset->table.id) {
        reader->plan.stride = 1;
        return (reader->stream = gang_arrow_stream_open(dataset, pass, error)) ? 0 : -1;
    }
    if (make_plan(reader, error) < 0)
        return -1;
    return (reader->pipeline = gang_pipeline_create(dataset, &reader->plan, error)) ? 0 : -1;
}

struct gang_reader *gang_reader_open(const struct gang_dataset *dataset,
                                     const struct gang_pass *pass, struct gang_error *error)
{
    struct gang_reader *reader = calloc(1, sizeof *reader);
    if ((reader ? set_up(reader, dataset, pass, error) : gang_fail_memory(error)) == 0)
        return reader;
    gang_reader_close(reader);
    return NULL;
}

void gang_reader_close(struct gang_reader *reader)
{
    if (!reader)
        return;
    gang_arrow_stream_close(reader->stream);
    gang_pipeline_destroy(reader->pipeline);
    gang_plan_free(&reader->plan);
    gang_buffer_free(&reader->order);
    gang_rows_free(&reader->pool);
    gang_rows_free(&reader->batch);
    free(reader->values);
    gang_dataset_close(reader->dataset);
    free(reader);
}

/* Moves up to `most` rows of the supply. */
static void draw(struct gang_reader *reader, struct gang_rows *to, size_t most)
{
    size_t count = GANG_MIN(most, reader->count - reader->used);
    if (reader->is_ordered)
        gang_rows_gather(to, reader->supply, (uint32_t *)(void *)reader->order.data + reader->used,
                         count);
    else
        gang_rows_append(to, reader->supply, reader->used, count);
    reader->used += count;
}

static uint32_t *make_order(struct gang_reader *reader, size_t count)
{
    reader->is_ordered = true;
    reader->used = 0;
    reader->count = count;
    return (void *)gang_buffer_reserve(&reader->order, count * sizeof(uint32_t));
}

static int supply_in_order(struct gang_reader *reader, struct gang_error *error)
{
    int more = reader->stream ? gang_arrow_stream_next(reader->stream, &reader->supply, error)
                              : gang_pipeline_next(reader->pipeline, &reader->supply, error);
    reader->is_ordered = false;
    reader->used = 0;
    reader->count = more > 0 ? reader->supply->count : 0;
    size_t stride = reader->plan.stride;
    if (more <= 0 || stride == 1)
        return more;
    size_t first = (reader->plan.phase + stride - reader->seen % stride) % stride;
    reader->seen += reader->count;
    uint32_t *order = make_order(reader, (reader->count + stride - 1 - first) / stride);
    for (size_t i = 0; order && i < reader->count; i++)
        order[i] = (uint32_t)(first + i * stride);
    return order ? 1 : gang_fail_memory(error);
}

static int supply_shuffled(struct gang_reader *reader, struct gang_error *error)
{
    struct gang_rows *pool = &reader->pool;
    gang_rows_truncate(pool, 0);
    int more = 1;
    while (gang_rows_bytes(pool) + pool->count * sizeof(uint32_t) < SHUFFLED_AT_ONCE &&
           gang_rows_are_whole(pool) && (more = supply_in_order(reader, error)) > 0)
        draw(reader, pool, SIZE_MAX);
    uint32_t *order = more < 0 ? NULL : make_order(reader, pool->count);
    if (!order || !gang_rows_are_whole(pool))
        return more < 0 ? -1 : gang_fail_memory(error);
    for (size_t i = 0; i < pool->count; i++) {
        size_t other = random_below(&reader->random, i + 1);
        order[i] = (uint32_t)i;
        order[i] = order[other];
        order[other] = (uint32_t)i;
    }
    reader->supply = pool;
    return pool->count > 0;
}

/* How many more of the supply's rows the batch can take, of the `wanted`. */
static size_t count_fitting(const struct gang_reader *reader, size_t wanted)
{
    size_t most = reader->pass.batch_bytes, bytes = gang_rows_bytes(&reader->batch);
    wanted = GANG_MIN(wanted, reader->count - reader->used);
    if (!most)
        return wanted;
    const uint32_t *order = reader->is_ordered ? (const void *)reader->order.data : NULL;
    size_t fitting = gang_rows_fitting(reader->supply, order, reader->used, wanted,
                                       most - GANG_MIN(most, bytes));
    return reader->batch.count ? fitting : GANG_MAX(fitting, 1);
}

static int fill_batch(struct gang_reader *reader, size_t size, struct gang_error *error)
{
    struct gang_rows *batch = &reader->batch;
    gang_rows_truncate(batch, 0);
    for (int more = 1; more && batch->count < size;) {
        if (reader->used < reader->count) {
            size_t fitting = count_fitting(reader, size - batch->count);
            draw(reader, batch, fitting);
            more = fitting > 0;
        } else if ((more = (reader->pass.shuffle ? supply_shuffled : supply_in_order)(reader,
                                                                                      error)) < 0) {
            return -1;
        }
    }
    reader->records += batch->count;
    return gang_rows_are_whole(batch) ? batch->count > 0 : gang_fail_memory(error);
}

/* After the last, it asks for one more row, so that the shard's end is checked. */
static int fill_even_batch(struct gang_reader *reader, struct gang_error *error)
{
    const struct gang_pass *pass = &reader->pass;
    bool is_past = reader->batches == pass->batches;
    uint64_t goal =
        is_past ? pass->records : gang_part_begin(pass->records, ++reader->batches, pass->batches);
    if (fill_batch(reader, is_past ? 1 : goal - reader->records, error) < 0)
        return -1;
    if (reader->records == goal)
        return !is_past;
    return gang_fail_as(error, GANG_ERROR_DATA,
                        "the shard does not have the %" PRIu64 " records that were counted",
                        pass->records);
}

int gang_reader_next(struct gang_reader *reader, struct gang_batch *batch, struct gang_error *error)
{
    int result = -1;
    if (reader->failure.code)
        *error = reader->failure;
    else if (reader->pass.batches)
        result = fill_even_batch(reader, error);
    else
        result = fill_batch(reader, reader->pass.batch_size, error);
    if (result < 0)
        reader->failure = *error;
    for (size_t i = 0; result > 0 && i < reader->batch.lane_count; i++)
        reader->values[i] = gang_lane_values(&reader->batch.lanes[i]);
    *batch = (struct gang_batch){result > 0 ? reader->batch.count : 0, reader->values};
    return result;
}

void gang_reader_tally(const struct gang_reader *reader, struct gang_tally *tally)
{
    /* Where all shards read all the rows, the first answers for those that are passed over. */
    bool has_tally = reader->pipeline && !reader->plan.phase;
    *tally = has_tally ? *gang_pipeline_tally(reader->pipeline) : (struct gang_tally){0};
    tally->records = reader->records;
}
