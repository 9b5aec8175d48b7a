#include "data/pipeline.h"

#include "base/memory.h"
#include "data/file_start.h"
#include "data/scanner.h"
#include "data/thread_pool.h"

enum {
    LOCAL_CHUNK = 512 << 10,
    REMOTE_CHUNK = 4 << 20, /* each is one request to the server */
    MEMORY_BUDGET = 96 << 20,
};

struct chunk {
    bool is_ready;
    enum {
        HAS_BYTES,
        IS_END,
        HAS_FAILED /* to be read; see `error` */
    } state;
    struct gang_error error;
    struct gang_stretch stretch;
    size_t span;
    uint64_t offset;
    size_t size;
    bool is_first, is_last; /* of its stretch */

    struct gang_window window;
    size_t start; /* of its first record, as it seems; or SIZE_MAX */
    struct gang_parse parse;
    int parse_result;
    struct gang_rows rows;
};

struct gang_pipeline {
    const struct gang_dataset *dataset;
    const struct gang_plan *plan;
    size_t chunk_size;
    struct gang_thread_pool pool; /* its lock guards `taken`, and each chunk's `is_ready` */
    struct chunk *chunks;         /* a ring */
    size_t chunk_count;
    uint64_t taken;

    /* Where the next chunk comes from. This is one thread's at a time. */
    pthread_mutex_t turn;
    uint64_t issued;
    size_t next_span;
    struct gang_stretch stretch;
    uint64_t position;
    struct gang_source source;
    bool is_within, is_over;

    /* The caller's. */
    struct gang_scanner seam;
    struct gang_rows seam_rows;
    struct chunk *held;
    bool owes_held_rows;
};

/* Returns whether there is one. */
static int find_stretch(struct gang_pipeline *pipeline, struct gang_error *error)
{
    while (!pipeline->is_within && pipeline->next_span < pipeline->plan->count) {
        if (gang_stretch_find(&pipeline->stretch, &pipeline->source, pipeline->plan,
                              pipeline->next_span++, error) < 0)
            return -1;
        pipeline->position = pipeline->stretch.begin;
        pipeline->is_within = pipeline->position < pipeline->stretch.end;
    }
    return pipeline->is_within;
}

/* A stream can only be read in turn, so that is done here. */
static void issue(struct gang_pipeline *pipeline, struct chunk *chunk)
{
    int found = find_stretch(pipeline, &chunk->error);
    const struct gang_stretch *stretch = &pipeline->stretch;
    uint64_t position = chunk->offset = pipeline->position;
    chunk->stretch = *stretch;
    chunk->span = pipeline->next_span - 1;
    chunk->size =
        GANG_MIN(pipeline->chunk_size - position % pipeline->chunk_size, stretch->end - position);
    chunk->is_first = position == stretch->begin;
    chunk->is_last = position + chunk->size == stretch->end;
    gang_window_clear(&chunk->window);
    if (found > 0 && stretch->is_stream) {
        ssize_t got = gang_window_read(&chunk->window, &pipeline->source, position, chunk->size, 0,
                                       &chunk->error);
        chunk->is_last = (size_t)got < chunk->size;
        found = got < 0 ? -1 : found;
    }
    chunk->state = found > 0 ? HAS_BYTES : found == 0 ? IS_END : HAS_FAILED;
    pipeline->position += chunk->size;
    pipeline->is_within = !chunk->is_last;
    pipeline->is_over = found <= 0;
}

static struct chunk *claim(struct gang_pipeline *pipeline)
{
    struct gang_thread_pool *pool = &pipeline->pool;
    pthread_mutex_lock(&pipeline->turn);
    pthread_mutex_lock(&pool->lock);
    while (!pool->is_stopping && !pipeline->is_over &&
           pipeline->issued - pipeline->taken == pipeline->chunk_count)
        pthread_cond_wait(&pool->changed, &pool->lock);
    bool goes_on = !pool->is_stopping && !pipeline->is_over;
    pthread_mutex_unlock(&pool->lock);
    struct chunk *chunk =
        goes_on ? &pipeline->chunks[pipeline->issued++ % pipeline->chunk_count] : NULL;
    if (chunk)
        issue(pipeline, chunk);
    pthread_mutex_unlock(&pipeline->turn);
    return chunk;
}

static void fill(struct chunk *chunk, struct gang_source *source, struct gang_buffer *scratch)
{
    const struct gang_dataset *dataset = source->dataset;
    if (!chunk->stretch.is_stream &&
        (gang_source_open_plain(source, chunk->stretch.file, &chunk->error) < 0 ||
         gang_window_read(&chunk->window, source, chunk->offset, chunk->size,
                          chunk->offset + chunk->size, &chunk->error) < 0)) {
        chunk->state = HAS_FAILED;
        return;
    }
    struct gang_slice bytes = gang_window_bytes(&chunk->window);
    chunk->start = chunk->is_first ? 0 : dataset->format->guess(dataset, bytes, false).position;
    if (chunk->start == SIZE_MAX)
        return;
    gang_slice_take(&bytes, chunk->start);
    gang_rows_truncate(&chunk->rows, 0);
    chunk->parse = (struct gang_parse){dataset,      bytes,   GANG_ENDS_ANYWHERE,
                                       &chunk->rows, scratch, chunk->stretch.file};
    chunk->parse_result =
        gang_rows_are_whole(&chunk->rows) ? dataset->format->parse(&chunk->parse) : 0;
}

static void *work(void *context)
{
    struct gang_pipeline *pipeline = context;
    const struct gang_dataset *dataset = pipeline->dataset;
    GANG_AUTO_SOURCE struct gang_source source = {dataset};
    struct gang_buffer scratch[GANG_SCRATCHES] = {{0}};
    for (struct chunk *chunk; (chunk = claim(pipeline));) {
        size_t later = chunk->state == HAS_BYTES && chunk->is_first
                           ? chunk->span + pipeline->chunk_count
                           : SIZE_MAX;
        if (chunk->state == HAS_BYTES)
            fill(chunk, &source, scratch);
        pthread_mutex_lock(&pipeline->pool.lock);
        chunk->is_ready = true;
        pthread_cond_broadcast(&pipeline->pool.changed);
        pthread_mutex_unlock(&pipeline->pool.lock);
        /* Among many small files, this would be most of the work, and it would be done in turn. */
        struct gang_error ignored;
        if (later < pipeline->plan->count)
            gang_dataset_head(dataset, pipeline->plan->spans[later].file, &(struct gang_head){0},
                              &ignored);
    }
    for (int i = 0; i < GANG_SCRATCHES; i++)
        gang_buffer_free(&scratch[i]);
    return NULL;
}

struct gang_pipeline *gang_pipeline_create(const struct gang_dataset *dataset,
                                           const struct gang_plan *plan, struct gang_error *error)
{
    size_t size = dataset->is_remote ? REMOTE_CHUNK : LOCAL_CHUNK;
    size = dataset->buffer_size ? dataset->buffer_size : size;
    size_t fitting = (size_t)((double)MEMORY_BUDGET / ((double)size * (1 + dataset->growth)));
    size_t count = GANG_MAX(GANG_MIN(fitting, 2 * (size_t)dataset->threads + 2), 2);
    struct gang_pipeline *pipeline = calloc(1, sizeof *pipeline);
    if (!pipeline || !(pipeline->chunks = calloc(count, sizeof *pipeline->chunks))) {
        free(pipeline);
        gang_fail_memory(error);
        return NULL;
    }
    *pipeline = (struct gang_pipeline){dataset,
                                       plan,
                                       size,
                                       .chunks = pipeline->chunks,
                                       count,
                                       .turn = PTHREAD_MUTEX_INITIALIZER,
                                       .source = {dataset},
                                       .seam = {dataset}};
    gang_rows_init(&pipeline->seam_rows, dataset->columns, dataset->column_count);
    for (size_t i = 0; i < count; i++)
        gang_rows_init(&pipeline->chunks[i].rows, dataset->columns, dataset->column_count);
    int threads = GANG_MIN(dataset->threads, (int)count);
    if ((gang_rows_are_whole(&pipeline->seam_rows)
             ? gang_thread_pool_start(&pipeline->pool, threads, work, pipeline, error)
             : gang_fail_memory(error)) == 0)
        return pipeline;
    gang_pipeline_destroy(pipeline);
    return NULL;
}

void gang_pipeline_destroy(struct gang_pipeline *pipeline)
{
    if (!pipeline || gang_thread_pool_is_lost(&pipeline->pool))
        return;
    gang_thread_pool_stop(&pipeline->pool);
    for (size_t i = 0; i < pipeline->chunk_count; i++) {
        gang_window_free(&pipeline->chunks[i].window);
        gang_rows_free(&pipeline->chunks[i].rows);
    }
    gang_source_close(&pipeline->source);
    gang_scanner_free(&pipeline->seam);
    gang_rows_free(&pipeline->seam_rows);
    free(pipeline->chunks);
    free(pipeline);
}

/* Gives back the chunk that was held, and waits for the next. Its thread has its own deadlines. */
static struct chunk *take(struct gang_pipeline *pipeline)
{
    struct gang_thread_pool *pool = &pipeline->pool;
    pthread_mutex_lock(&pool->lock);
    if (pipeline->held && pipeline->held->state == HAS_BYTES) {
        pipeline->held->is_ready = false;
        pipeline->taken++;
        pthread_cond_broadcast(&pool->changed);
    }
    struct chunk *chunk = &pipeline->chunks[pipeline->taken % pipeline->chunk_count];
    while (!chunk->is_ready)
        pthread_cond_wait(&pool->changed, &pool->lock);
    pthread_mutex_unlock(&pool->lock);
    return pipeline->held = chunk;
}

/* Parses the records that lie across the chunk's start. Returns whether its own rows are right. */
static int sew(struct gang_pipeline *pipeline, const struct chunk *chunk, struct gang_error *error)
{
    struct gang_scanner *seam = &pipeline->seam;
    struct gang_rows *rows = &pipeline->seam_rows;
    struct gang_slice bytes = gang_window_bytes(&chunk->window);
    if (chunk->is_first)
        gang_scanner_begin(seam, chunk->stretch);
    gang_rows_truncate(rows, 0);
    if (chunk->start != SIZE_MAX) {
        if (gang_scanner_add(seam, gang_slice_take(&bytes, chunk->start), error) < 0 ||
            gang_scanner_parse(seam, GANG_ENDS_AT_BOUNDARY, rows, error) < 0)
            return -1;
        if (!gang_window_bytes(&seam->window).size)
            return 1;
    }
    if (gang_scanner_add(seam, bytes, error) < 0)
        return -1;
    if (chunk->is_last)
        return gang_scanner_finish(seam, rows, error);
    return gang_scanner_parse(seam, GANG_ENDS_ANYWHERE, rows, error);
}

static int adopt(struct gang_scanner *seam, struct chunk *chunk, struct gang_error *error)
{
    struct gang_slice rest = chunk->parse.bytes;
    if (gang_scanner_accept(seam, &chunk->parse, chunk->parse_result, error) < 0)
        return -1;
    gang_slice_take(&rest, chunk->parse.used);
    if (gang_scanner_add(seam, rest, error) < 0)
        return -1;
    return chunk->is_last ? gang_scanner_finish(seam, &chunk->rows, error) : 0;
}

int gang_pipeline_next(struct gang_pipeline *pipeline, const struct gang_rows **rows,
                       struct gang_error *error)
{
    if (gang_thread_pool_is_lost(&pipeline->pool))
        return gang_fail_as(error, GANG_ERROR_ARGUMENT,
                            "a pass cannot go on in a child of fork; begin one there");
    if (pipeline->owes_held_rows) {
        pipeline->owes_held_rows = false;
        *rows = &pipeline->held->rows;
        return adopt(&pipeline->seam, pipeline->held, error) < 0 ? -1 : 1;
    }
    const struct chunk *chunk = take(pipeline);
    if (chunk->state != HAS_BYTES) {
        *error = chunk->error;
        return chunk->state == IS_END ? 0 : -1;
    }
    int is_right = sew(pipeline, chunk, error);
    pipeline->owes_held_rows = is_right > 0;
    *rows = &pipeline->seam_rows;
    return is_right < 0 ? -1 : 1;
}

const struct gang_tally *gang_pipeline_tally(const struct gang_pipeline *pipeline)
{
    return &pipeline->seam.tally;
}
