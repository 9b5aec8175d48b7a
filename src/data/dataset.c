/* Opening a dataset: checking its options, and finding its files. */
#include "data/dataset.h"

#include "base/memory.h"
#include "base/text.h"
#include "data/csv/notation.h"
#include "data/number.h"
#include "fs/match.h"

#include <sched.h>
#include <stdarg.h>
#include <stdio.h>

enum {
    USUAL_RECORD_LIMIT = 64 << 20,
    LARGEST_BUFFER = 256 << 20,
    MOST_THREADS = 256,
    USUAL_MOST_THREADS = 16,
    LEAST_REMOTE_THREADS = 4, /* they spend much of their time waiting */
    MOST_WARNINGS = 2000,     /* in bytes */
};

void gang_dataset_warn(struct gang_dataset *dataset, const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (dataset->warnings.size < MOST_WARNINGS) {
        gang_buffer_print(&dataset->warnings, "%s\n", text);
        if (dataset->warnings.size >= MOST_WARNINGS)
            gang_buffer_print(&dataset->warnings, "there may be more of these\n");
    }
}

int gang_dataset_add_column(struct gang_dataset *dataset, const struct gang_column *column,
                            struct gang_error *error)
{
    size_t count = dataset->column_count;
    if ((count & (count - 1)) == 0) { /* there is room up to the next power of two */
        size_t room = 2 * count + 1;
        struct gang_column *columns = realloc(dataset->columns, room * sizeof *columns);
        dataset->columns = columns ? columns : dataset->columns;
        struct gang_column_extra *extras = realloc(dataset->extras, room * sizeof *extras);
        dataset->extras = extras ? extras : dataset->extras;
        if (!columns || !extras)
            return gang_fail_memory(error);
    }
    struct gang_column *own = &dataset->columns[dataset->column_count++];
    *own = *column;
    own->width = GANG_MAX(column->width, 1);
    own->name = strdup(column->name);
    own->fill = column->fill ? strdup(column->fill) : NULL;
    if (!own->name || (column->fill && !own->fill))
        return gang_fail_memory(error);
    struct gang_column_extra *extra = &dataset->extras[count];
    *extra = (struct gang_column_extra){gang_slice_of(own->name)};
    if (own->fill && !gang_column_is_string(own->type) &&
        gang_number_parse(gang_slice_of(own->fill), own->type, '.', &extra->fill) != GANG_NUMBER)
        return gang_fail_as(error, GANG_ERROR_ARGUMENT, "\"%s\" is %s, so \"%s\" cannot fill it",
                            own->name, gang_column_facts[own->type].name, own->fill);
    return 0;
}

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

static const char *find_bad_separator(const struct gang_data_options *options)
{
    const char single[] = {(char)options->separator, '\0'};
    const char *separator = options->long_separator ? options->long_separator : single;
    if (options->long_separator &&
        (options->separator || !*separator || strlen(separator) > GANG_LONGEST_SEPARATOR))
        return "a separator has 1 to 8 bytes, and is given once";
    if (strpbrk(separator, "\r\n"))
        return "a separator has no line break";
    const int others[] = {options->quote ?: '"', options->comment, options->escape};
    for (size_t i = 0; i < GANG_COUNT(others); i++)
        if (others[i] > 0 && strchr(separator, others[i]))
            return "the separator cannot also be the quote, the escape or the comment mark";
    return NULL;
}

static const char *find_bad_character(const struct gang_data_options *options)
{
    const int characters[] = {options->separator, options->quote, options->escape,
                              options->comment};
    for (size_t i = 0; i < GANG_COUNT(characters); i++) {
        int one = characters[i];
        if (one == '\n' || one == '\r' || one > INT8_MAX || one < (i ? GANG_NO_CHARACTER : 0))
            return "separator, quote, escape and comment are each one ASCII character";
    }
    if (options->decimal && options->decimal != '.' && options->decimal != ',')
        return "decimal is \".\" or \",\"";
    if (options->thousands &&
        (options->thousands < 0 || options->thousands > INT8_MAX ||
         !strchr(".,' _", options->thousands) || options->thousands == options->decimal))
        return "thousands is a point, a comma, an apostrophe, a space or an underscore, and not "
               "the decimal mark";
    return find_bad_separator(options);
}

static bool are_sound(const struct gang_column *columns, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if ((unsigned)columns[i].type >= GANG_COLUMN_TYPES ||
            columns[i].width > GANG_LARGEST_RECORD_LIMIT || !GANG_IS_ZERO(columns[i].reserved))
            return false;
    return true;
}

static const char *find_bad_option(const struct gang_data_options *options)
{
    if (!options->path_count)
        return "there is no path to read";
    if ((unsigned)options->format > GANG_DATA_TFRECORD || !GANG_IS_ZERO(options->reserved) ||
        (unsigned)options->skip_empty_rows > GANG_NO ||
        (unsigned)options->other_type >= GANG_COLUMN_TYPES ||
        !are_sound(options->columns, options->column_count) ||
        !are_sound(options->types, options->type_count))
        return "a format, a type or a width is out of range, or a reserved field is not zero";
    if (options->record_limit > GANG_LARGEST_RECORD_LIMIT || options->buffer_size > LARGEST_BUFFER)
        return "record_limit is at most 1 GiB, and buffer_size at most 256 MiB";
    if (options->threads < 0 || options->threads > MOST_THREADS)
        return "threads is from 1 to 256";
    return find_bad_character(options);
}

static int set_up(struct gang_dataset *dataset, const struct gang_data_options *options,
                  struct gang_purpose purpose, struct gang_error *error)
{
    static const struct gang_format *const formats[] = {[GANG_DATA_LINES] = &gang_lines_format,
                                                        [GANG_DATA_CSV] = &gang_csv_format,
                                                        [GANG_DATA_TFRECORD] =
                                                            &gang_tfrecord_format};
    const char *problem = find_bad_option(options);
    if (problem)
        return gang_fail_as(error, GANG_ERROR_ARGUMENT, "%s", problem);
    const char *encoding = options->encoding ? options->encoding : "utf-8";
    *dataset = (struct gang_dataset){.format = formats[options->format],
                                     .encoding_was_given = options->encoding != NULL,
                                     .purpose = purpose,
                                     .keeps_bytes = strcasecmp(encoding, "bytes") == 0,
                                     .skips_bad_rows = options->skip_bad_rows,
                                     .splits_by_scan = options->split_by_scan,
                                     .record_limit = options->record_limit ? options->record_limit
                                                                           : USUAL_RECORD_LIMIT,
                                     .buffer_size = options->buffer_size};
    bool is_plain = dataset->keeps_bytes || strcasecmp(encoding, "utf-8") == 0 ||
                    strcasecmp(encoding, "utf8") == 0;
    if (!is_plain && !(dataset->encoding = strdup(encoding)))
        return gang_fail_memory(error);
    if (gang_notation_init(&dataset->notation, options, error) < 0 ||
        find_files(dataset, options, error) < 0)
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
    struct gang_dataset *dataset = calloc(1, sizeof *dataset);
    if ((dataset ? set_up(dataset, options, purpose, error) : gang_fail_memory(error)) == 0)
        return dataset;
    gang_dataset_close(dataset);
    return NULL;
}

struct gang_dataset *gang_dataset_hold(const struct gang_dataset *dataset)
{
    struct gang_dataset *held = (struct gang_dataset *)dataset;
    held->holders++;
    return held;
}

int gang_dataset_check_file(const struct gang_dataset *dataset, size_t file,
                            const struct gang_fs_status *now, struct gang_error *error)
{
    const struct gang_fs_entry *entry = &dataset->files.entries[file];
    if (now->size == entry->status.size && now->modified_ns == entry->status.modified_ns)
        return 0;
    return gang_fail_as(error, GANG_ERROR_STORAGE,
                        "%s has changed since this reader was made; make a new one", entry->path);
}

void gang_dataset_close(struct gang_dataset *dataset)
{
    if (!dataset || dataset->holders-- > 0)
        return;
    for (size_t i = 0; i < dataset->column_count; i++) {
        free((char *)dataset->columns[i].name);
        free((char *)dataset->columns[i].fill);
    }
    for (char **name = dataset->header; name && *name; name++)
        free(*name);
    gang_fs_listing_free(&dataset->files);
    gang_buffer_free(&dataset->warnings);
    gang_notation_free(&dataset->notation);
    gang_buffer_free(&dataset->partitions.text);
    free(dataset->partitions.values);
    free(dataset->encoding);
    free(dataset->columns);
    free(dataset->extras);
    free(dataset->header);
    free(dataset->is_numeric);
    free(dataset->heads);
    free(dataset);
}

const struct gang_column *gang_dataset_columns(const struct gang_dataset *dataset, size_t *count)
{
    *count = dataset->column_count;
    return dataset->columns;
}

const char *gang_dataset_warnings(const struct gang_dataset *dataset)
{
    return dataset->warnings.data;
}
