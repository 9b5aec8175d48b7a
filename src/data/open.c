#include "data/open.h"

#include "base/memory.h"
#include "data/formats.h"
#include "data/infer_columns.h"
#include "data/options.h"
#include "fs/match.h"

#include <sched.h>

enum {
    USUAL_RECORD_LIMIT = 64 << 20,
    USUAL_MOST_THREADS = 16,
    LEAST_REMOTE_THREADS = 4, /* they spend much of their time waiting */
};

/* Drops the files of no bytes, and those that an earlier path led to under another name. A name
 * that is given twice is read twice. */
static int keep_distinct_files(struct gang_fs_listing *files, struct gang_error *error)
{
    json_auto_t *visited = json_object();
    json_auto_t *names = json_object();
    size_t kept = 0;
    int result = 0;
    for (size_t i = 0; i < files->count; i++) {
        struct gang_fs_entry file = files->entries[i];
        int is_new = gang_fs_visit(visited, &file, "", error);
        if (is_new > 0 && json_object_set_nocheck(names, file.path, json_true()) < 0)
            is_new = gang_fail_memory(error);
        result = GANG_MIN(result, is_new);
        if (file.status.size && json_object_get(names, file.path))
            files->entries[kept++] = file;
        else
            free(file.path);
    }
    files->count = kept;
    return result;
}

static int find_files(struct gang_dataset *dataset, const struct gang_data_options *options,
                      struct gang_error *error)
{
    struct gang_fs_listing *files = &dataset->files;
    for (size_t i = 0; i < options->path_count; i++) {
        size_t before = files->count;
        if (gang_fs_find_files(options->paths[i], files, error) < 0)
            return -1;
        if (files->count == before)
            gang_dataset_warn(dataset, "%s holds no files, but for any that start with . or _",
                              options->paths[i]);
        dataset->is_remote = dataset->is_remote || gang_fs_is_remote(options->paths[i]);
    }
    for (size_t i = 0; i < files->count; i++)
        if (files->entries[i].status.is_special)
            return gang_fail_as(error, GANG_ERROR_STORAGE,
                                "%s is a pipe, a device or a broken link; only files can be read",
                                files->entries[i].path);
    if (keep_distinct_files(files, error) < 0)
        return -1;
    dataset->heads = calloc(files->count + 1, sizeof *dataset->heads);
    return dataset->heads ? 0 : gang_fail_memory(error);
}

static int choose_threads(const struct gang_dataset *dataset)
{
    cpu_set_t cpus;
    int64_t count = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : 1, granted;
    const char *threads = getenv("GANGLINE_RUN") ? getenv("OMP_NUM_THREADS") : NULL;
    if (threads && gang_integer_parse(threads, &granted) && granted > 0)
        count = GANG_MIN(count, granted);
    return (int)GANG_MIN(GANG_MAX(count, dataset->is_remote ? LEAST_REMOTE_THREADS : 1),
                         USUAL_MOST_THREADS);
}

static int set_up(struct gang_dataset *dataset, const struct gang_data_options *options,
                  struct gang_purpose purpose, struct gang_error *error)
{
    if (gang_data_options_check(options, error) < 0)
        return -1;
    const struct gang_format *format = gang_format_named(options->format);
    const char *encoding = options->encoding ? options->encoding : "utf-8";
    dataset->format = format;
    dataset->purpose = purpose;
    dataset->encoding_was_given = options->encoding != NULL;
    dataset->keeps_bytes = strcasecmp(encoding, "bytes") == 0;
    dataset->skips_bad_rows = options->skip_bad_rows;
    dataset->splits_by_scan = options->split_by_scan;
    dataset->record_limit = options->record_limit ?: USUAL_RECORD_LIMIT;
    dataset->buffer_size = options->buffer_size;
    bool is_plain = dataset->keeps_bytes || strcasecmp(encoding, "utf-8") == 0 ||
                    strcasecmp(encoding, "utf8") == 0;
    if (!is_plain && !(dataset->encoding = strdup(encoding)))
        return gang_fail_memory(error);
    if (format && format->open && format->open(dataset, options, error) < 0)
        return -1;
    if (find_files(dataset, options, error) < 0)
        return -1;
    dataset->threads = options->threads ? options->threads : choose_threads(dataset);
    if (gang_dataset_learn(dataset, options, error) < 0)
        return -1;
    dataset->purpose.findings = NULL;
    gang_buffer_text(&dataset->warnings);
    return dataset->warnings.failed ? gang_fail_memory(error) : 0;
}

struct gang_dataset *gang_dataset_open(const struct gang_data_options *options,
                                       struct gang_error *error)
{
    return gang_dataset_open_for(options, (struct gang_purpose){0}, error);
}

struct gang_dataset *gang_dataset_open_for(const struct gang_data_options *options,
                                           struct gang_purpose purpose, struct gang_error *error)
{
    struct gang_dataset *dataset = calloc(1, sizeof *dataset + gang_formats_state_size());
    if (!dataset) {
        gang_fail_memory(error);
        return NULL;
    }
    if (set_up(dataset, options, purpose, error) == 0)
        return dataset;
    gang_dataset_close(dataset);
    return NULL;
}
