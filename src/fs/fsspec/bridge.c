/* A reader fetches ranges, and reads ahead while it is read in order. A writer fills a temporary
 * file, and uploads all of that each time that it is stored. */
#include "fs/fsspec/bridge.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "fs/python_gate.h"
#include "fs/table.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

enum {
    LEAST_AHEAD = 256 << 10,
    MOST_AHEAD = 16 << 20,
};

struct reader {
    struct gang_fs_reader common;
    struct gang_buffer ahead;
    uint64_t ahead_offset;
    uint64_t next; /* where a read that is in order begins */
};

struct writer {
    struct gang_fs_writer common;
    int spool;
    bool is_unsaved;
};

static const struct gang_fsspec_driver *driver;

void gang_fsspec_attach(const struct gang_fsspec_driver *given)
{
    driver = given;
}

bool gang_fsspec_is_attached(void)
{
    return driver != NULL;
}

int gang_fsspec_add_entry(struct gang_fs_listing *listing, const char *url,
                          const struct gang_fs_status *status, struct gang_error *error)
{
    return gang_fs_listing_add(listing, strdup(url), status, error);
}

static int enter(struct gang_error *error)
{
    if (!driver)
        return gang_fail_as(error, GANG_ERROR_ARGUMENT,
                            "such a URL needs fsspec, so only a Python program can use it");
    return gang_python_enter(error);
}

static int leave(int result)
{
    gang_python_leave();
    return result;
}

#define CALL(operation, ...) (enter(error) < 0 ? -1 : leave(driver->operation(__VA_ARGS__, error)))

static int check_may_change(struct gang_error *error)
{
    if (!getenv("GANGLINE_DISCARD_WRITES"))
        return 0;
    return gang_fail_as(error, GANG_ERROR_DENIED,
                        "a trial of `gangline tune` may not change an object store");
}

#define CHANGE(...) (check_may_change(error) < 0 ? -1 : CALL(__VA_ARGS__))

static int stat_url(const char *url, struct gang_fs_status *status, struct gang_error *error)
{
    return CALL(stat, url, status);
}

static int list(const char *url, struct gang_fs_listing *listing, struct gang_error *error)
{
    return CALL(list, url, listing);
}

static int make_folder(const char *url, struct gang_error *error)
{
    return CHANGE(make_folder, url);
}

static int remove_url(const char *url, bool with_contents, struct gang_error *error)
{
    return CHANGE(remove, url, with_contents);
}

static int check_absent(const char *url, struct gang_error *error)
{
    if (stat_url(url, &(struct gang_fs_status){0}, error) == 0)
        return gang_fail_as(error, GANG_ERROR_EXISTS, "it exists already");
    return error->code == GANG_ERROR_NOT_FOUND ? 0 : -1;
}

static int rename_url(const char *from, const char *to, bool replace, struct gang_error *error)
{
    if (!replace && check_absent(to, error) < 0)
        return -1;
    return CHANGE(rename, from, to);
}

static struct gang_fs_reader *open_reader(const char *url, struct gang_error *error)
{
    struct gang_fs_status status;
    if (stat_url(url, &status, error) < 0)
        return NULL;
    struct reader *reader = calloc(1, sizeof *reader);
    if (!reader) {
        gang_fail_memory(error);
        return NULL;
    }
    reader->common = (struct gang_fs_reader){.status = status, .fd = -1};
    return &reader->common;
}

/* How many bytes to fetch at `offset`, where the caller may want fewer. */
static size_t choose_range(const struct reader *reader, uint64_t offset, uint64_t until)
{
    if (until)
        return GANG_MIN(until - offset, MOST_AHEAD);
    size_t grown = offset == reader->next ? 4 * reader->ahead.size : 0;
    size_t size = GANG_MIN(GANG_MAX(grown, LEAST_AHEAD), MOST_AHEAD);
    return GANG_MIN(size, reader->common.status.size - offset);
}

static int fetch(const struct gang_fs_reader *reader, uint64_t offset, void *buffer, size_t size,
                 struct gang_error *error)
{
    return CALL(read, reader->path, reader->status.identity, offset, buffer, size);
}

static ssize_t read_range(struct gang_fs_reader *common, uint64_t offset, void *buffer, size_t size,
                          uint64_t until, struct gang_error *error)
{
    struct reader *reader = (struct reader *)common;
    struct gang_buffer *ahead = &reader->ahead;
    if (offset < reader->ahead_offset || offset >= reader->ahead_offset + ahead->size) {
        size_t range = choose_range(reader, offset, until);
        if (range <= size) {
            size = GANG_MIN(size, MOST_AHEAD);
            reader->next = offset + size;
            return fetch(common, offset, buffer, size, error) < 0 ? -1 : (ssize_t)size;
        }
        gang_buffer_clear(ahead);
        char *room = gang_buffer_reserve(ahead, range);
        if (!room)
            return gang_fail_memory(error);
        if (fetch(common, offset, room, range, error) < 0)
            return -1;
        ahead->size = range;
        reader->ahead_offset = offset;
    }
    size_t skipped = offset - reader->ahead_offset;
    size = GANG_MIN(size, ahead->size - skipped);
    memcpy(buffer, ahead->data + skipped, size);
    reader->next = offset + size;
    return (ssize_t)size;
}

static json_t *locate(struct gang_fs_reader *reader, struct gang_error *error)
{
    return json_array();
}

static void close_reader(struct gang_fs_reader *common)
{
    gang_buffer_free(&((struct reader *)common)->ahead);
}

static int write_spool(struct gang_fs_writer *common, const char *url, const void *bytes,
                       size_t size, struct gang_error *error)
{
    struct writer *writer = (struct writer *)common;
    writer->is_unsaved = true;
    if (gang_file_write_all(writer->spool, bytes, size) < 0)
        return gang_fail_errno(error, "cannot keep it in $TMPDIR until it is uploaded");
    return 0;
}

/* An object cannot be added to, so it is uploaded again with its start. */
static int download(struct writer *writer, const char *url, struct gang_error *error)
{
    struct gang_fs_status status;
    if (stat_url(url, &status, error) < 0)
        return -1;
    GANG_AUTO_FREE char *bytes = malloc(MOST_AHEAD);
    if (!bytes)
        return gang_fail_memory(error);
    for (uint64_t done = 0; done < status.size; done += MOST_AHEAD) {
        size_t size = GANG_MIN(status.size - done, MOST_AHEAD);
        if (CALL(read, url, status.identity, done, bytes, size) < 0 ||
            write_spool(&writer->common, url, bytes, size, error) < 0)
            return -1;
    }
    writer->is_unsaved = false;
    return 0;
}

static int open_spool(struct gang_error *error)
{
    const char *folder = getenv("TMPDIR");
    GANG_AUTO_FREE char *name =
        gang_text_print("%s/gangline-XXXXXX", folder && *folder ? folder : "/tmp");
    if (!name)
        return gang_fail_memory(error);
    int fd = mkostemp(name, O_CLOEXEC);
    if (fd < 0)
        return gang_fail_errno(error, "cannot make %s, to keep it until it is uploaded", name);
    unlink(name);
    return fd;
}

static void release(struct gang_fs_writer *common)
{
    gang_close_at(&((struct writer *)common)->spool);
}

static struct gang_fs_writer *create(const char *url, bool exists, int mode,
                                     struct gang_error *error)
{
    struct writer *writer = calloc(1, sizeof *writer);
    if (!writer) {
        gang_fail_memory(error);
        return NULL;
    }
    writer->is_unsaved = true;
    if ((writer->spool = open_spool(error)) >= 0 && (!exists || download(writer, url, error) == 0))
        return &writer->common;
    release(&writer->common);
    free(writer);
    return NULL;
}

static int store(struct gang_fs_writer *common, const char *url, struct gang_error *error)
{
    struct writer *writer = (struct writer *)common;
    if (!writer->is_unsaved)
        return 0;
    char file[64];
    snprintf(file, sizeof file, "/proc/self/fd/%d", writer->spool);
    if ((!common->replaces && check_absent(url, error) < 0) || CHANGE(upload, file, url) < 0)
        return -1;
    common->replaces = true;
    writer->is_unsaved = false;
    return 0;
}

const struct gang_fs gang_fsspec = {
    .stores_whole_files = true,
    .stat = stat_url,
    .list = list,
    .make_folder = make_folder,
    .remove = remove_url,
    .rename = rename_url,
    .open = open_reader,
    .read = read_range,
    .locate = locate,
    .close = close_reader,
    .create = create,
    .write = write_spool,
    .store = store,
    .release = release,
};
