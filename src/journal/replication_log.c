#include "journal/replication_log.h"

#include "base/file.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"
#include "journal/folder.h"
#include "journal/replay.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

#define OPENING "gangline tape "
#define FORMAT "1"

enum {
    LOOK_MS = 100,
    LEAST_PAUSE_MS = 20,
    FULL_DISK_MS = 10 * 1000,
};

struct recorder {
    int replication_log;
    const char *folder;
    json_t *open; /* from the name of each file that may yet grow to how much of it is on the
                     replication log */
    struct gang_error *error;
};

/* An output that fills the disk is soon refused and removed, and the log must then say so. */
static int write_replication_log(const struct recorder *recorder, const char *bytes, size_t size)
{
    for (int tries = 0; size > 0;) {
        ssize_t wrote = write(recorder->replication_log, bytes, size);
        if (wrote >= 0) {
            bytes += wrote;
            size -= (size_t)wrote;
        } else if ((errno == ENOSPC || errno == EDQUOT) && ++tries < FULL_DISK_MS / LOOK_MS) {
            poll(NULL, 0, LOOK_MS);
        } else if (errno != EINTR) {
            return gang_fail_errno(recorder->error, "cannot write the run's replication log");
        }
    }
    return 0;
}

/* Adds a file from `offset` to `end`, or with -1 to its present end. Returns where it stopped. */
static off_t add(const struct recorder *recorder, const char *name, off_t offset, off_t end)
{
    GANG_AUTO_FREE char *path = gang_format("%s/%s", recorder->folder, name);
    GANG_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT ? offset : gang_fail_errno(recorder->error, "cannot read %s", path);
    GANG_AUTO_FREE char *bytes = gang_must(malloc(GANG_REPLICATION_LOG_LARGEST_RECORD));
    for (end = end < 0 ? lseek(fd, 0, SEEK_END) : end; offset < end;) {
        ssize_t size = pread(
            fd, bytes, (size_t)GANG_MIN(end - offset, GANG_REPLICATION_LOG_LARGEST_RECORD), offset);
        if (size <= 0)
            return gang_fail_errno(recorder->error, "cannot read %s", path);
        /* A journal is never left with half a line, which the next writer's would follow. */
        const char *last =
            gang_text_is(name, GANG_JOURNAL_FILE) ? memrchr(bytes, '\n', (size_t)size) : NULL;
        size = last ? last + 1 - bytes : size;
        GANG_AUTO_FREE char *head = gang_format("@%s %jd %zd\n", name, (intmax_t)offset, size);
        if (write_replication_log(recorder, head, strlen(head)) < 0 ||
            write_replication_log(recorder, bytes, (size_t)size) < 0)
            return -1;
        offset += size;
    }
    return offset;
}

static int begin(const struct recorder *recorder)
{
    return write_replication_log(recorder, OPENING FORMAT "\n", strlen(OPENING FORMAT "\n"));
}

int gang_replication_log_write_start(int replication_log, const char *folder,
                                     struct gang_error *error)
{
    const struct recorder recorder = {replication_log, folder, .error = error};
    GANG_AUTO_FREE char *results = gang_format("%s/" GANG_RESULTS_FOLDER, folder);
    GANG_AUTO_FREE struct dirent **entries = NULL;
    bool failed = begin(&recorder) < 0 || add(&recorder, GANG_JOURNAL_FILE, 0, -1) < 0;
    for (int count = scandir(results, &entries, NULL, NULL); count-- > 0; free(entries[count])) {
        GANG_AUTO_FREE char *name = gang_format(GANG_RESULTS_FOLDER "/%s", entries[count]->d_name);
        failed = failed || (entries[count]->d_name[0] != '.' && add(&recorder, name, 0, -1) < 0);
    }
    return failed ? -1 : 0;
}

static int add_growth(const struct recorder *recorder, const char *name)
{
    off_t end = add(recorder, name, gang_json_integer(recorder->open, name), -1);
    return end < 0 ? -1 : json_object_set_new(recorder->open, name, json_integer(end));
}

/* A task's value is taken when it is whole, and its log as it grows. */
static int note_event(const struct recorder *recorder, const json_t *event)
{
    const char *kind = gang_json_text(event, "event"), *task = gang_json_text(event, "task");
    int attempt = gang_json_int_or(event, "attempt", 0);
    GANG_AUTO_FREE char *log = gang_log_path(".", task, attempt);
    GANG_AUTO_FREE char *result = gang_result_path(".", task, attempt);
    const char *log_name = log + strlen("./");
    if (gang_text_is(kind, "adopted")) /* an earlier part has the start of its log */
        json_object_set(recorder->open, log_name, json_object_get(event, "log_bytes"));
    if (gang_text_is_among(kind, "launch adopted"))
        return add_growth(recorder, log_name);
    if (!gang_text_is(kind, "exit") && !json_object_get(event, "resumed_from"))
        return 0;
    bool failed =
        add_growth(recorder, log_name) < 0 || add(recorder, result + strlen("./"), 0, -1) < 0;
    json_object_del(recorder->open, log_name);
    return failed ? -1 : 0;
}

/* Returns how much of the journal is in the replication log. */
static off_t add_news(const struct recorder *recorder, struct gang_run *run, off_t offset)
{
    for (json_t *event; (event = gang_run_next(run));) {
        int result = gang_run_offset(run) > offset ? note_event(recorder, event) : 0;
        json_decref(event);
        if (result < 0)
            return -1;
    }
    const char *name;
    const json_t *size;
    json_object_foreach(recorder->open, name, size)
        if (add_growth(recorder, name) < 0)
            return -1;
    return add(recorder, GANG_JOURNAL_FILE, offset, gang_run_offset(run));
}

int gang_replication_log_record(int replication_log, const char *folder, off_t offset, int bell,
                                struct gang_error *error)
{
    json_auto_t *open = json_object();
    const struct recorder recorder = {replication_log, folder, open, error};
    struct gang_run *run = gang_run_open(folder, error);
    if (!run || begin(&recorder) < 0)
        offset = -1;
    while (offset >= 0 && (offset = add_news(&recorder, run, offset)) >= 0 && !run->over) {
        char rings[4096];
        poll(NULL, 0, LEAST_PAUSE_MS);
        if (poll(&(struct pollfd){bell, POLLIN}, 1, LOOK_MS - LEAST_PAUSE_MS) > 0 &&
            read(bell, rings, sizeof rings) <= 0)
            bell = -1;
    }
    gang_run_close(run);
    return offset < 0 ? -1 : 0;
}

static bool is_of_a_run(const char *name)
{
    const char *slash = strchr(name, '/');
    if (!slash)
        return gang_text_is(name, GANG_JOURNAL_FILE);
    return (gang_text_starts(name, GANG_LOGS_FOLDER "/") ||
            gang_text_starts(name, GANG_RESULTS_FOLDER "/")) &&
           slash[1] && slash[1] != '.' && !strchr(slash + 1, '/');
}

int gang_replication_log_put(const struct gang_replication_log_piece *piece, const char *folder,
                             struct gang_error *error)
{
    GANG_AUTO_FREE char *path = gang_format("%s/%s", folder, piece->name);
    GANG_AUTO_FREE char *parent = gang_format("%.*s", (int)(strrchr(path, '/') - path), path);
    GANG_AUTO_CLOSE int fd =
        gang_folder_make(parent) < 0 ? -1 : open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (fd < 0 || lseek(fd, piece->offset, SEEK_SET) < 0 ||
        gang_file_write_all(fd, piece->bytes, piece->size) < 0)
        return gang_fail_errno(error, "cannot write %s", path);
    return 0;
}

int gang_replication_log_take(struct gang_buffer *unplayed,
                              struct gang_replication_log_piece *piece, struct gang_error *error)
{
    for (const char *end; unplayed->size && (end = memchr(unplayed->data, '\n', unplayed->size));) {
        char head[GANG_REPLICATION_LOG_LONGEST_HEAD],
            numbers[2][GANG_REPLICATION_LOG_LONGEST_HEAD] = {""};
        size_t length = (size_t)(end + 1 - unplayed->data);
        snprintf(head, sizeof head, "%.*s", (int)GANG_MIN(length - 1, sizeof head), unplayed->data);
        if (gang_text_is(head, OPENING FORMAT)) {
            gang_buffer_consume(unplayed, length);
            continue;
        }
        if (gang_text_starts(head, OPENING))
            return gang_fail(
                error,
                "its replication log has format %s, from a newer Gangline; upgrade to read it",
                head + strlen(OPENING));
        int64_t offset, size;
        if (sscanf(head, "@%199s %199s %199s", piece->name, numbers[0], numbers[1]) != 3 ||
            !is_of_a_run(piece->name) || !gang_integer_parse(numbers[0], &offset) ||
            !gang_integer_parse(numbers[1], &size) || offset < 0 || size < 0 ||
            size > GANG_REPLICATION_LOG_LARGEST_RECORD)
            return gang_fail(error, "its replication log is damaged");
        if (unplayed->size < length + (size_t)size)
            break;
        piece->offset = offset;
        piece->bytes = end + 1;
        piece->size = (size_t)size;
        gang_buffer_consume(unplayed, length + piece->size);
        return 1;
    }
    return 0;
}

int gang_replication_log_play(struct gang_buffer *unplayed, const char *folder,
                              struct gang_error *error)
{
    int result;
    for (struct gang_replication_log_piece piece;
         (result = gang_replication_log_take(unplayed, &piece, error)) > 0;)
        if (gang_replication_log_put(&piece, folder, error) < 0)
            return -1;
    return result;
}

/* Returns the size of the file's whole records, or -1. */
static off_t play_file(const char *path, const char *folder, struct gang_error *error)
{
    GANG_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    GANG_AUTO_BUFFER struct gang_buffer unplayed = {0};
    long got = -1;
    while (fd >= 0 &&
           (got = gang_buffer_read(&unplayed, fd, GANG_REPLICATION_LOG_LARGEST_RECORD)) > 0)
        if (gang_replication_log_play(&unplayed, folder, error) < 0)
            return -1;
    if (got < 0)
        return gang_fail_errno(error, "cannot read %s", path);
    return lseek(fd, 0, SEEK_CUR) - (off_t)unplayed.size;
}

int gang_replication_log_play_file(const char *path, const char *folder, struct gang_error *error)
{
    return play_file(path, folder, error) < 0 ? -1 : 0;
}

int gang_replication_log_recover(const char *path, const char *folder, struct gang_error *error)
{
    off_t whole = play_file(path, folder, error);
    if (whole < 0)
        return -1;
    return truncate(path, whole) < 0 ? gang_fail_errno(error, "cannot write %s", path) : 0;
}
