/* HDFS and fsspec's URLs as a file system plug-in of TensorFlow's. */
#include "base/memory.h"
#include "fs/fs.h"
#include "tensorflow/filesystem_abi.h"
#include "tensorflow/status.h"

#include <pthread.h>
#include <string.h>

enum {
    MOST_IDLE_READERS = 8
};

/* TensorFlow reads one file from many threads, so each call borrows a reader. */
struct input {
    pthread_mutex_t lock;
    struct gang_fs_reader *idle[MOST_IDLE_READERS];
    int idle_count;
    uint64_t identity;
    char path[];
};

struct output {
    struct gang_fs_writer *writer;
    int64_t position;
};

static bool check(bool went_well, const struct gang_error *error, TF_Status *status)
{
    if (went_well)
        TF_SetStatus(status, TF_OK, "");
    else
        gang_tf_fail(status, error);
    return went_well;
}

static void *allocate(size_t size, TF_Status *status)
{
    void *memory = calloc(1, size);
    if (!memory)
        TF_SetStatus(status, TF_INTERNAL, "out of memory");
    return memory;
}

static void open_input(const TF_Holder *fs, const char *path, TF_Holder *file, TF_Status *status)
{
    struct gang_error error;
    struct gang_fs_reader *reader = gang_fs_open(path, &error);
    struct input *input = check(reader != NULL, &error, status)
                              ? allocate(sizeof *input + strlen(path) + 1, status)
                              : NULL;
    if (!(file->own = input)) {
        gang_fs_close(reader);
        return;
    }
    *input = (struct input){PTHREAD_MUTEX_INITIALIZER, {reader}, 1, reader->status.identity};
    memcpy(input->path, path, strlen(path));
}

static struct gang_fs_reader *reopen(const struct input *input, struct gang_error *error)
{
    struct gang_fs_reader *reader = gang_fs_open(input->path, error);
    if (!reader || reader->status.identity == input->identity)
        return reader;
    gang_fs_close(reader);
    gang_fail_as(error, GANG_ERROR_STORAGE, "%s has been replaced since it was opened",
                 input->path);
    return NULL;
}

static int64_t read_input(const TF_Holder *file, uint64_t offset, size_t size, char *buffer,
                          TF_Status *status)
{
    struct input *input = file->own;
    struct gang_error error;
    pthread_mutex_lock(&input->lock);
    struct gang_fs_reader *reader = input->idle_count ? input->idle[--input->idle_count] : NULL;
    pthread_mutex_unlock(&input->lock);
    reader = reader ? reader : reopen(input, &error);
    ssize_t got = reader ? gang_fs_read(reader, offset, buffer, size, 0, &error) : -1;

    /* A reader knows the size that the file had. TensorBoard follows files that grow. */
    struct gang_fs_status now;
    if (got >= 0 && (size_t)got < size && gang_fs_measure(input->path, &now, &error) == 0 &&
        now.size > reader->status.size) {
        gang_fs_close(reader);
        reader = reopen(input, &error);
        got = reader ? gang_fs_read(reader, offset, buffer, size, 0, &error) : -1;
    }
    pthread_mutex_lock(&input->lock);
    bool is_kept = reader && input->idle_count < MOST_IDLE_READERS;
    if (is_kept)
        input->idle[input->idle_count++] = reader;
    pthread_mutex_unlock(&input->lock);
    gang_fs_close(is_kept ? NULL : reader);
    if (check(got >= 0, &error, status) && (size_t)got < size)
        TF_SetStatus(status, TF_OUT_OF_RANGE, "the file ends there");
    return got;
}

static void close_input(TF_Holder *file)
{
    struct input *input = file->own;
    while (input && input->idle_count)
        gang_fs_close(input->idle[--input->idle_count]);
    free(input);
}

static void open_output(const char *path, enum gang_fs_mode mode, TF_Holder *file,
                        TF_Status *status)
{
    struct gang_error error;
    struct gang_fs_status before = {0};
    if (mode == GANG_FS_APPEND)
        gang_fs_stat(path, &before, &error);
    struct gang_fs_writer *writer = gang_fs_create(path, mode, &error);
    struct output *output =
        check(writer != NULL, &error, status) ? allocate(sizeof *output, status) : NULL;
    if ((file->own = output))
        *output = (struct output){writer, (int64_t)before.size};
    else
        gang_fs_release(writer);
}

static void open_to_write(const TF_Holder *fs, const char *path, TF_Holder *file, TF_Status *status)
{
    open_output(path, GANG_FS_REPLACE, file, status);
}

static void open_to_append(const TF_Holder *fs, const char *path, TF_Holder *file,
                           TF_Status *status)
{
    open_output(path, GANG_FS_APPEND, file, status);
}

static void append(const TF_Holder *file, const char *buffer, size_t size, TF_Status *status)
{
    struct output *output = file->own;
    struct gang_error error;
    if (check(gang_fs_write(output->writer, buffer, size, &error) == 0, &error, status))
        output->position += (int64_t)size;
}

static int64_t tell(const TF_Holder *file, TF_Status *status)
{
    TF_SetStatus(status, TF_OK, "");
    return ((const struct output *)file->own)->position;
}

/* A flush publishes too, since TensorBoard must see summaries while they are being written. */
static void flush(const TF_Holder *file, TF_Status *status)
{
    struct gang_error error;
    check(gang_fs_flush(((struct output *)file->own)->writer, &error) == 0, &error, status);
}

static void publish(const TF_Holder *file, TF_Status *status)
{
    struct gang_error error;
    check(gang_fs_publish(((struct output *)file->own)->writer, &error) == 0, &error, status);
}

/* Much code drops a file without closing it, which TensorFlow's own file systems allow. */
static void close_output(TF_Holder *file)
{
    struct output *output = file->own;
    struct gang_error error;
    if (output && gang_fs_publish(output->writer, &error) < 0)
        gang_say("%s", error.text);
    gang_fs_release(output ? output->writer : NULL);
    free(output);
}

static void get_statistics(const TF_Holder *fs, const char *path, TF_FileStatistics *statistics,
                           TF_Status *status)
{
    struct gang_error error;
    struct gang_fs_status found;
    if (check(gang_fs_measure(path, &found, &error) == 0, &error, status))
        *statistics = (TF_FileStatistics){(int64_t)found.size, found.modified_ns, found.is_folder};
}

static void check_exists(const TF_Holder *fs, const char *path, TF_Status *status)
{
    struct gang_error error;
    check(gang_fs_stat(path, &(struct gang_fs_status){0}, &error) == 0, &error, status);
}

static void make_folders(const TF_Holder *fs, const char *path, TF_Status *status)
{
    struct gang_error error;
    check(gang_fs_make_folder(path, &error) == 0, &error, status);
}

static void make_folder(const TF_Holder *fs, const char *path, TF_Status *status)
{
    check_exists(fs, path, status);
    if (TF_GetCode(status) == TF_NOT_FOUND)
        make_folders(fs, path, status);
    else if (!gang_tf_failed(status))
        TF_SetStatus(status, TF_ALREADY_EXISTS, path);
}

static void remove_one(const TF_Holder *fs, const char *path, TF_Status *status)
{
    struct gang_error error;
    check(gang_fs_remove(path, false, &error) == 0, &error, status);
}

static void remove_all(const TF_Holder *fs, const char *path, uint64_t *files_left,
                       uint64_t *folders_left, TF_Status *status)
{
    struct gang_error error;
    *files_left = 0;
    *folders_left = !check(gang_fs_remove(path, true, &error) == 0, &error, status);
}

static void rename_file(const TF_Holder *fs, const char *from, const char *to, TF_Status *status)
{
    struct gang_error error;
    check(gang_fs_rename(from, to, &error) == 0, &error, status);
}

static int hand_over(const struct gang_fs_listing *listing, bool by_name, char ***entries,
                     TF_Status *status)
{
    *entries = allocate((listing->count + 1) * sizeof **entries, status);
    for (size_t i = 0; *entries && i < listing->count; i++) {
        if (((*entries)[i] = strdup(by_name ? listing->entries[i].name : listing->entries[i].path)))
            continue;
        TF_SetStatus(status, TF_INTERNAL, "out of memory");
        return (int)i;
    }
    return *entries ? (int)listing->count : -1;
}

static int list(const TF_Holder *fs, const char *path, char ***entries, TF_Status *status)
{
    GANG_AUTO_LISTING struct gang_fs_listing listing = {0};
    struct gang_error error;
    if (check(gang_fs_list(path, &listing, &error) == 0, &error, status))
        return hand_over(&listing, true, entries, status);
    return -1;
}

static int match(const TF_Holder *fs, const char *pattern, char ***entries, TF_Status *status)
{
    GANG_AUTO_LISTING struct gang_fs_listing listing = {0};
    struct gang_error error;
    bool went_well =
        gang_fs_match(pattern, &listing, &error) == 0 || error.code == GANG_ERROR_NOT_FOUND;
    return check(went_well, &error, status) ? hand_over(&listing, false, entries, status) : -1;
}

/* By itself, TensorFlow would take the scheme and the host off. */
static char *keep_name(const TF_Holder *fs, const char *uri)
{
    return strdup(uri);
}

static void init(TF_Holder *fs, TF_Status *status)
{
    TF_SetStatus(status, TF_OK, "");
}

static void cleanup(TF_Holder *fs)
{
}

/* TensorFlow frees what it is given. */
static TF_OpsTable table_of(const void *ops, size_t size)
{
    void *copy = malloc(size);
    return (TF_OpsTable){.size = size, .ops = copy ? memcpy(copy, ops, size) : NULL};
}

static const char *const *schemes;
static size_t scheme_count;

/* Call it before TensorFlow registers the plug-in, until when the names are borrowed. */
GANG_API void gang_tf_set_schemes(const char *const *names, size_t count);

void gang_tf_set_schemes(const char *const *names, size_t count)
{
    schemes = names;
    scheme_count = count;
}

void TF_InitPlugin(TF_FilesystemPluginInfo *info)
{
    static const TF_RandomAccessFileOps input = {close_input, read_input};
    static const TF_WritableFileOps output = {close_output, append, tell, flush, flush, publish};
    static const TF_FilesystemOps filesystem = {.init = init,
                                                .cleanup = cleanup,
                                                .new_random_access_file = open_input,
                                                .new_writable_file = open_to_write,
                                                .new_appendable_file = open_to_append,
                                                .create_dir = make_folder,
                                                .recursively_create_dir = make_folders,
                                                .delete_file = remove_one,
                                                .delete_dir = remove_one,
                                                .delete_recursively = remove_all,
                                                .rename_file = rename_file,
                                                .path_exists = check_exists,
                                                .stat = get_statistics,
                                                .translate_name = keep_name,
                                                .get_children = list,
                                                .get_matching_paths = match};
    *info = (TF_FilesystemPluginInfo){0, calloc(scheme_count + 1, sizeof *info->ops), malloc, free};
    for (; info->ops && info->num_schemes < scheme_count; info->num_schemes++)
        info->ops[info->num_schemes] = (TF_FilesystemPluginOps){
            strdup(schemes[info->num_schemes]), table_of(&filesystem, sizeof filesystem),
            table_of(&input, sizeof input), table_of(&output, sizeof output)};
}
