/* gangline count */
#include "cli/data/count.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/units.h"
#include "cli/data/progress_bar.h"
#include "cli/data/python_host.h"
#include "data/reader_spec.h"
#include "data/table_format.h"
#include "task/report.h"

#include <inttypes.h>
#include <string.h>

enum {
    WAIT_MS = 100
};

static json_t *count_shard(const char *spec, const struct gang_shard *shard, bool shows_progress,
                           struct gang_error *error)
{
    struct gang_dataset *dataset = gang_reader_spec_open(spec, error);
    struct gang_count *count = dataset ? gang_count_start(dataset, shard, error) : NULL;
    struct gang_progress_bar bar = gang_progress_bar_start(shows_progress);
    struct gang_tally tally = {0};
    int result = count ? 0 : -1;
    while (result == 0 && (result = gang_count_wait(count, WAIT_MS, &tally, error)) == 0)
        gang_progress_bar_draw(&bar, tally.bytes, tally.of_bytes);
    gang_progress_bar_erase(&bar);

    const char *warning = result > 0 && !shard->index ? gang_dataset_warnings(dataset) : "";
    for (int length; *warning; warning += length + 1) {
        length = (int)strcspn(warning, "\n");
        gang_say("warning: %.*s", length, warning);
    }
    gang_count_close(count);
    gang_dataset_close(dataset);
    if (result < 0)
        return NULL;
    return json_pack("{sI sI}", "count", (json_int_t)tally.records, "bytes",
                     (json_int_t)tally.of_bytes);
}

static int count_as_rank(const char *spec, struct gang_error *error)
{
    int64_t rank = 0, size = 1;
    const char *rank_text = getenv("GANGLINE_RANK"), *size_text = getenv("GANGLINE_SIZE");
    if (!spec || !rank_text || !size_text || !gang_integer_parse(rank_text, &rank) ||
        !gang_integer_parse(size_text, &size))
        return gang_fail(error, "--as-rank is for the tasks that `gangline count -n` starts");
    json_auto_t *parsed = json_loads(spec, 0, NULL);
    const json_t *paths = json_object_get(parsed, "paths");
    for (size_t i = 0; i < json_array_size(paths); i++)
        if (gang_python_host_serve(gang_json_text_at(paths, i), error) < 0)
            return -1;
    const struct gang_shard shard = {(size_t)rank, (size_t)size, .by_rank = true};
    json_auto_t *result = count_shard(spec, &shard, rank == 0, error);
    GANG_AUTO_FREE char *text = result ? gang_must(json_dumps(result, JSON_COMPACT)) : NULL;
    return text ? gang_task_log(text, error) : -1;
}

static bool is_shared(const struct gang_arguments *arguments)
{
    for (int i = 0; i < arguments->given_count; i++)
        if (arguments->given[i].option->key)
            return true;
    return false;
}

/* Sets *format if the paths are a table that PyArrow reads. */
static int find_table_format(const struct gang_arguments *arguments, const char **format,
                             struct gang_error *error)
{
    const char *given = gang_option_value(arguments, "--format");
    *format = gang_count_table_format(given);
    if (given && strcasecmp(given, "detect") != 0)
        return 0;
    /* The ranks of a job may see paths that this machine does not, and say what is wrong. */
    int result = gang_table_format_detect(arguments->operands[0], format, error);
    return is_shared(arguments) ? 0 : result;
}

static int count(const struct gang_arguments *arguments, struct gang_error *error)
{
    if (gang_option_value(arguments, "--as-rank"))
        return count_as_rank(getenv(GANG_COUNT_VARIABLE), error);
    if (!arguments->operand_count)
        return gang_fail(error, "usage: gangline count %s", gang_cli_count.usage);
    int64_t started = gang_now_ms();
    GANG_AUTO_FREE char *spec = gang_count_make_spec(arguments, is_shared(arguments), error);
    const char *table_format;
    if (!spec || find_table_format(arguments, &table_format, error) < 0)
        return -1;
    if (table_format && is_shared(arguments))
        gang_say("a table in this format is counted here, with no job");
    if (table_format)
        return gang_python_host_count(spec, table_format,
                                      gang_option_value(arguments, "--json") != NULL, error);
    json_auto_t *result = NULL;
    int status = -1;
    if (is_shared(arguments))
        status = gang_count_in_job(arguments, spec, &result, error);
    else
        result = count_shard(spec, &(struct gang_shard){0}, isatty(STDERR_FILENO), error);
    if (!result)
        return status;
    json_object_set_new(result, "seconds", json_real((double)(gang_now_ms() - started) / 1000));
    if (gang_option_value(arguments, "--json"))
        gang_print_json(result);
    else
        printf("%" PRId64 "\n", gang_json_integer(result, "count"));
    return 0;
}

/* Those with a key are passed on to `gangline run`. */
static const struct gang_option options[] = {
    {"--format", NULL, "FORMAT", "lines, csv, tfrecord, parquet, orc, arrow or json_lines"},
    {"--header", NULL, "yes|no", "whether a table has one; detected by default"},
    {"--separator", NULL, "TEXT", "a table's; detected by default, as are the next four"},
    {"--decimal", NULL, "C", "its decimal mark"},
    {"--quote", NULL, "C|none", "what its cells are quoted with"},
    {"--escape", NULL, "C|none", "what stands before a quote inside quotes"},
    {"--comment", NULL, "C|none", "what its comments start with"},
    {"--skip-lines", NULL, "N", "how many lines stand above it"},
    {"--encoding", NULL, "NAME", "of a text that is not UTF-8 and has no byte-order mark"},
    {"--split", NULL, "guess|scan", "scan finds every record from the file's start"},
    {"--record-limit", NULL, "SIZE", "the longest record; 64m by default"},
    {"--threads", NULL, "N", "how many to read with; one for each CPU by default"},
    GANG_JSON_OPTION,
    {"--workers", "-n", "N", "share the work among this many tasks", "replicas"},
    {"--on", NULL, "ENGINE", "where those run; each must be able to read the paths", "engine"},
    {"--cpus", NULL, "N", "CPUs for each task", "cpus"},
    {"--memory", NULL, "SIZE", "memory for each task", "memory"},
    {"--env", NULL, "NAME[=VALUE]", "a variable for each task; may be repeated", "env"},
    {"--queue", NULL, "QUEUE", "a YARN queue", "queue"},
    {"--restarts", NULL, "K", "how often to begin again after a failure", "restarts"},
    {"--start-timeout", NULL, "TIME", "how long to wait for the tasks", "timeouts.start"},
    {"--as-rank"},
    {0},
};

const struct gang_subcommand gang_cli_count = {
    .name = "count",
    .usage = "[OPTIONS] PATH...",
    .summary = GANG_COUNT_SUMMARY,
    .details =
        "It prints the total of all the paths. Each is a file, a folder or a pattern: local, on "
        "HDFS\n"
        "or on an object store. TFRecord, Parquet, Delta, ORC, Arrow and compressed files are "
        "known\n"
        "by their content. With --format csv, it counts a table's rows without its header.\n\n"
        "  gangline count hdfs:///graphs/followers.net\n"
        "  gangline count --on spark -n 8 'hdfs:///logs/2026-*/*.gz'",
    .options = {options},
    .most_operands = INT32_MAX,
    .run = count,
};
