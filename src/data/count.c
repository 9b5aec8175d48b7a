/* Counting needs no order, so each thread streams through a long piece of its own. */
#include "data/count.h"

#include "base/clock.h"
#include "base/memory.h"
#include "data/mapping.h"
#include "data/scanner.h"
#include "data/shard.h"
#include "data/thread_pool.h"

enum {
    LEAST_PIECE = 8 << 20,
    LARGEST_PIECE = 128 << 20, /* HDFS's usual block, of which the smaller sizes are parts */
    PIECES_FOR_A_THREAD = 16,
    LEAST_MAPPED = 1 << 20,
    MAPPED_AT_ONCE = 16 << 20, /* large, since each munmap interrupts the other threads */
    WAIT_MS = 1000,
};

struct gang_count {
    struct gang_dataset *dataset;
    struct gang_plan plan;
    struct gang_thread_pool pool; /* its lock guards all below */
    size_t next_span;
    int busy;
    struct gang_tally tally;
    struct gang_count_stats *stats; /* or NULL */

    /* A wrong guess shows as a flaw after it, too. So pieces before one that has failed go on, and
     * the earliest failure stands. */
    size_t failed_span;
    struct gang_error failure;
};

/* Returns whether the piece is still wanted. */
static bool report(struct gang_count *count, size_t span, struct gang_tally *news)
{
    pthread_mutex_lock(&count->pool.lock);
    gang_tally_add(&count->tally, news);
    bool is_wanted = !count->pool.is_stopping && span < count->failed_span;
    pthread_mutex_unlock(&count->pool.lock);
    *news = (struct gang_tally){0};
    return is_wanted;
}

static void parse_mapped(struct gang_slice bytes, void *context)
{
    struct gang_parse *parse = context;
    parse->bytes = bytes;
    if (parse->dataset->format->parse(parse) < 0)
        parse->used = 0;
}

/* Counts records in a mapping of the file, without a copy. The last of them, and whatever is
 * amiss, are left for the reading. Returns whether the piece is still wanted. */
static bool skim(struct gang_count *count, size_t span, int fd, struct gang_scanner *scanner)
{
    /* In bytes that cannot hold too long a record, a format need not measure each. */
    size_t most = GANG_MAX(GANG_MIN(count->dataset->record_limit, MAPPED_AT_ONCE), LEAST_MAPPED);
    while (scanner->stretch.end - scanner->offset > LEAST_MAPPED) {
        struct gang_parse parse = {count->dataset, .scratch = scanner->scratch};
        size_t size = GANG_MIN(scanner->stretch.end - scanner->offset - 1, most);
        if (!gang_mapping_look(fd, scanner->offset, size, parse_mapped, &parse) || !parse.used)
            break;
        scanner->offset += parse.tally.bytes = parse.used;
        if (!report(count, span, &parse.tally))
            return false;
    }
    return true;
}

/* `rows` is NULL, unless values have to be converted to tell which rows are bad. */
static int count_span(struct gang_count *count, size_t span, struct gang_source *source,
                      struct gang_scanner *scanner, struct gang_rows *rows,
                      struct gang_error *error)
{
    struct gang_stretch stretch;
    if (gang_stretch_find(&stretch, source, &count->plan, span, error) < 0)
        return -1;
    gang_scanner_begin(scanner, stretch);
    if (stretch.begin < stretch.end && !stretch.is_stream && !rows &&
        count->dataset->format->counts_quickly && source->reader->fd >= 0 &&
        !skim(count, span, source->reader->fd, scanner))
        return 0;
    for (int more = stretch.begin < stretch.end; more;) {
        source->stored_bytes = 0;
        if ((more = gang_scanner_read(scanner, source, stretch.end, error)) < 0)
            return -1;
        if (rows)
            gang_rows_truncate(rows, 0);
        if ((more ? gang_scanner_parse(scanner, GANG_ENDS_ANYWHERE, rows, error)
                  : gang_scanner_finish(scanner, rows, error)) < 0)
            return -1;
        scanner->tally.bytes = source->stored_bytes;
        more = report(count, span, &scanner->tally) && more;
        if (stretch.is_stream && count->stats && scanner->offset > count->stats->stream_limit)
            break;
    }
    return 0;
}

static bool has_work(const struct gang_count *count)
{
    return !count->pool.is_stopping &&
           count->next_span < GANG_MIN(count->plan.count, count->failed_span);
}

/* Takes in what came of a piece. The caller holds the lock. */
static void finish_span(struct gang_count *count, size_t span, const struct gang_scanner *scanner,
                        const struct gang_error *failure)
{
    struct gang_count_stats *stats = count->stats;
    if (!failure) {
        if (stats)
            stats->merge(stats->totals, scanner->stats, stats->size);
    } else if (stats && stats->forgives_pieces && failure->code == GANG_ERROR_DATA) {
        stats->flaws++;
    } else if (span < count->failed_span) {
        count->failed_span = span;
        count->failure = *failure;
    }
}

static void *work(void *context)
{
    struct gang_count *count = context;
    const struct gang_dataset *dataset = count->dataset;
    GANG_AUTO_SOURCE struct gang_source source = {dataset};
    GANG_AUTO_SCANNER struct gang_scanner scanner = {dataset};
    GANG_AUTO_FREE void *stats = count->stats ? malloc(count->stats->size + 1) : NULL;
    struct gang_rows rows;
    gang_rows_init(&rows, dataset->columns, dataset->column_count);
    bool has_memory = gang_rows_are_whole(&rows) && (stats || !count->stats);
    bool converts = dataset->skips_bad_rows && !count->stats;
    pthread_mutex_lock(&count->pool.lock);
    while (has_work(count)) {
        size_t span = count->next_span++;
        count->busy++;
        pthread_mutex_unlock(&count->pool.lock);
        scanner.tally = (struct gang_tally){0};
        if (stats)
            scanner.stats = memset(stats, 0, count->stats->size);
        struct gang_error error;
        int result =
            has_memory ? count_span(count, span, &source, &scanner, converts ? &rows : NULL, &error)
                       : gang_fail_memory(&error);
        pthread_mutex_lock(&count->pool.lock);
        count->busy--;
        finish_span(count, span, &scanner, result < 0 ? &error : NULL);
    }
    pthread_cond_broadcast(&count->pool.changed);
    pthread_mutex_unlock(&count->pool.lock);
    gang_rows_free(&rows);
    return NULL;
}

static int start_threads(struct gang_count *count, struct gang_error *error)
{
    int threads = (int)GANG_MIN((size_t)count->dataset->threads, count->plan.count + 1);
    return gang_thread_pool_start(&count->pool, threads, work, count, error);
}

static int set_up(struct gang_count *count, const struct gang_shard *shard,
                  struct gang_error *error)
{
    const struct gang_dataset *dataset = count->dataset;
    struct gang_plan *plan = &count->plan;
    if (gang_shard_plan(plan, dataset, shard, error) < 0)
        return -1;
    uint64_t bytes = count->tally.of_bytes = gang_plan_bytes(plan);
    uint64_t piece = dataset->buffer_size ? 4 * dataset->buffer_size : LEAST_PIECE;
    while (piece < LARGEST_PIECE &&
           piece * PIECES_FOR_A_THREAD * (uint64_t)dataset->threads < bytes)
        piece *= 2;
    if ((dataset->splits_by_scan ? gang_plan_scan(plan, dataset, error)
                                 : gang_plan_cut(plan, piece, error)) < 0)
        return -1;
    return start_threads(count, error);
}

struct gang_count *gang_count_start(const struct gang_dataset *dataset,
                                    const struct gang_shard *shard, struct gang_error *error)
{
    struct gang_count *count = malloc(sizeof *count);
    if (count)
        *count = (struct gang_count){gang_dataset_hold(dataset), .failed_span = SIZE_MAX};
    if ((count ? set_up(count, shard ? shard : &(struct gang_shard){0}, error)
               : gang_fail_memory(error)) == 0)
        return count;
    gang_count_close(count);
    return NULL;
}

int gang_count_wait(struct gang_count *count, int ms, struct gang_tally *tally,
                    struct gang_error *error)
{
    const int64_t second = 1000000000;
    int64_t end = gang_clock_ns(CLOCK_MONOTONIC) + (int64_t)ms * 1000000;
    const struct timespec deadline = {end / second, end % second};
    pthread_mutex_lock(&count->pool.lock);
    while ((has_work(count) || count->busy) &&
           pthread_cond_timedwait(&count->pool.changed, &count->pool.lock, &deadline) == 0)
        continue;
    bool is_over = !has_work(count) && !count->busy;
    *tally = count->tally;
    pthread_mutex_unlock(&count->pool.lock);

    const struct gang_plan *plan = &count->plan;
    tally->records = (tally->records + plan->stride - 1 - plan->phase) / plan->stride;
    tally->bytes = is_over ? tally->of_bytes : GANG_MIN(tally->bytes, tally->of_bytes);
    if (plan->phase)
        tally->bad_rows = tally->hollow_rows = 0;
    if (is_over && count->failure.code)
        *error = count->failure;
    return is_over && count->failure.code ? -1 : is_over;
}

void gang_count_close(struct gang_count *count)
{
    if (!count || gang_thread_pool_is_lost(&count->pool))
        return;
    gang_thread_pool_stop(&count->pool);
    gang_plan_free(&count->plan);
    gang_dataset_close(count->dataset);
    free(count);
}

int gang_count_with_stats(const struct gang_dataset *dataset, struct gang_plan plan,
                          struct gang_count_stats *stats, struct gang_error *error)
{
    struct gang_count count = {(struct gang_dataset *)dataset, plan, .stats = stats,
                               .failed_span = SIZE_MAX};
    struct gang_tally tally = {0};
    memset(stats->totals, 0, stats->size);
    stats->flaws = 0;
    int result = start_threads(&count, error);
    while (result == 0)
        result = gang_count_wait(&count, WAIT_MS, &tally, error);
    gang_thread_pool_stop(&count.pool);
    gang_plan_free(&count.plan);
    stats->flaws += tally.bad_rows;
    return GANG_MIN(result, 0);
}
