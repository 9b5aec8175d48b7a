#include "data/csv/type_scan.h"

#include "base/memory.h"
#include "data/count.h"
#include "data/file_start.h"
#include "data/shard.h"

enum {
    WHOLE_INPUT = 256 << 20,
    PIECE = 8 << 20, /* what a thread takes of it at once */
    SAMPLES = 64,
    SAMPLE = 256 << 10,
    STREAM_SAMPLES = 64 << 20, /* for all the streams together, which give only their starts */
};

static uint64_t total_size(const struct gang_fs_listing *files)
{
    uint64_t total = 0;
    for (size_t i = 0; i < files->count; i++)
        total += files->entries[i].status.size;
    return total;
}

/* They are evenly spaced, from the first bytes of the first file to the last of the last. */
static int plan_samples(struct gang_plan *plan, const struct gang_dataset *dataset,
                        struct gang_error *error)
{
    const struct gang_fs_entry *files = dataset->files.entries;
    uint64_t total = total_size(&dataset->files), file_start = 0;
    size_t file = 0;
    for (uint64_t i = 0; i < SAMPLES; i++) {
        uint64_t at = gang_part_begin(total - 1, i, SAMPLES - 1);
        while (at >= file_start + files[file].status.size)
            file_start += files[file++].status.size;
        struct gang_head head;
        if (gang_dataset_head(dataset, file, &head, error) < 0)
            return -1;
        uint64_t size = files[file].status.size;
        struct gang_span span = {file, 0, size};
        if (!head.is_stream && size > SAMPLE) {
            span.begin = GANG_MIN(at - file_start, size - SAMPLE);
            span.end = span.begin + SAMPLE;
        }
        bool is_repeat = !span.begin && plan->count && plan->spans[plan->count - 1].file == file;
        if (!is_repeat && gang_plan_add(plan, span, error) < 0)
            return -1;
    }
    return 0;
}

/* A sample begins at a guess, so its failure proves nothing. It is left out, as one flaw. */
static int scan_samples(const struct gang_dataset *dataset, struct gang_count_stats *scan,
                        struct gang_error *error)
{
    struct gang_plan plan = {.stride = 1};
    if (plan_samples(&plan, dataset, error) < 0) {
        gang_plan_free(&plan);
        return -1;
    }
    scan->stream_limit = STREAM_SAMPLES / GANG_MAX(plan.count, 1);
    scan->forgives_pieces = true;
    return gang_count_with_stats(dataset, plan, scan, error);
}

static int scan_in_pieces(const struct gang_dataset *dataset, uint64_t piece,
                          struct gang_count_stats *scan, struct gang_error *error)
{
    struct gang_plan plan;
    if (gang_shard_plan(&plan, dataset, &(struct gang_shard){0}, error) < 0 ||
        gang_plan_cut(&plan, piece, error) < 0) {
        gang_plan_free(&plan);
        return -1;
    }
    scan->stream_limit = WHOLE_INPUT;
    return gang_count_with_stats(dataset, plan, scan, error);
}

/* A failure may come from a wrong guess at where a piece begins. Whole files need no guess. */
static int scan_once(const struct gang_dataset *dataset, struct gang_count_stats *scan,
                     struct gang_error *error)
{
    uint64_t total = total_size(&dataset->files);
    if (total > WHOLE_INPUT)
        return scan_samples(dataset, scan, error);
    int result = scan_in_pieces(dataset, PIECE, scan, error);
    if (result < 0 && error->code == GANG_ERROR_DATA && total > PIECE)
        return scan_in_pieces(dataset, WHOLE_INPUT, scan, error);
    return result;
}

static void merge_columns(void *totals, const void *piece, size_t size)
{
    struct gang_column_stats *sums = totals;
    const struct gang_column_stats *more = piece;
    for (size_t i = 0; i < size / sizeof *sums; i++)
        gang_column_stats_merge(&sums[i], &more[i]);
}

int gang_type_scan(struct gang_dataset *dataset, bool may_find_escape,
                   struct gang_column_stats *column_stats, struct gang_error *error)
{
    struct gang_dialect *dialect = &gang_csv(dataset)->dialect;
    size_t size = dialect->cell_count * sizeof *column_stats;
    struct gang_count_stats plain = {column_stats, size, merge_columns};
    int result = scan_once(dataset, &plain, error);
    bool has_flaws = result < 0 ? error->code == GANG_ERROR_DATA : plain.flaws > 0;
    if (!has_flaws || !may_find_escape)
        return result;

    GANG_AUTO_FREE struct gang_column_stats *others =
        calloc(dialect->cell_count + 1, sizeof *others);
    struct gang_count_stats escaped = {others, size, merge_columns};
    struct gang_error failure;
    if (!others)
        return gang_fail_memory(error);
    dialect->escape = '\\';
    int outcome = scan_once(dataset, &escaped, &failure);
    if (outcome == 0 && (result < 0 || escaped.flaws < plain.flaws)) {
        memcpy(column_stats, others, size);
        return 0;
    }
    dialect->escape = GANG_NO_CHARACTER;
    if (outcome == 0 || failure.code == GANG_ERROR_DATA)
        return result;
    *error = failure;
    return -1;
}
