#include "journal/record.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/folded_json.h"
#include "base/json.h"
#include "base/memory.h"
#include "journal/folder.h"
#include "journal/object_store.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

static const int append_flags = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC;

/* The time in UTC and its fraction of a second in hexadecimal, so that ids sort by age. */
static char *fresh_id(void)
{
    struct timespec now;
    struct tm parts;
    char time[32];
    clock_gettime(CLOCK_REALTIME, &now);
    strftime(time, sizeof time, "%Y%m%d-%H%M%S", gmtime_r(&now.tv_sec, &parts));
    return gang_format("%s-%04x", time, (unsigned)(((int64_t)now.tv_nsec << 16) / 1000000000));
}

static int make_folder(struct gang_record *record, struct gang_error *error)
{
    GANG_AUTO_FREE char *runs = gang_runs_folder(error);
    if (!runs)
        return -1;
    bool usable = gang_folder_make(runs) == 0;
    while (usable) {
        free(record->id);
        free(record->folder);
        record->id = fresh_id();
        record->folder = gang_format("%s/%s", runs, record->id);
        if (mkdir(record->folder, S_IRWXU) == 0)
            return 0;
        usable = errno == EEXIST;
    }
    return gang_fail(error, "cannot keep a run in %s: %s; set GANGLINE_HOME to another folder",
                     runs, strerror(errno));
}

static int make_origin(struct gang_record *record, struct gang_error *error)
{
    const char *temporary = getenv("TMPDIR");
    GANG_AUTO_FREE char *pattern =
        gang_format("%s/gangline-XXXXXX", temporary && *temporary ? temporary : "/tmp");
    char *origin = mkdtemp(pattern) ? realpath(pattern, NULL) : NULL;
    if (!origin)
        return gang_fail_errno(
            error, "cannot make %s, in which to write a run that is kept on an object store",
            pattern);
    record->object_store = record->folder;
    record->folder = origin;
    static const char *const inner[] = {GANG_OBJECT_STORE_PARTS, GANG_LOGS_FOLDER,
                                        GANG_RESULTS_FOLDER, GANG_OUTPUTS_FOLDER};
    for (size_t i = 0; i < GANG_COUNT(inner); i++) {
        GANG_AUTO_FREE char *path = gang_format("%s/%s", record->object_store, inner[i]);
        if (gang_folder_make(path) < 0)
            return gang_fail_errno(error, "cannot make %s", path);
    }
    return gang_object_store_beat(record->object_store, origin, error);
}

static int open_journal(struct gang_record *record, const json_t *job, struct gang_error *error)
{
    GANG_AUTO_FREE char *path = gang_format("%s/" GANG_JOURNAL_FILE, record->folder);
    record->journal = open(path, append_flags, 0666);
    /* Nobody tests the lock before the first event is there, so it is free. */
    if (record->journal < 0 || flock(record->journal, LOCK_EX | LOCK_NB) < 0)
        return gang_fail_errno(error, "cannot create and lock %s", path);
    json_auto_t *event = json_pack("{ss si ss sO}", "event", "run", "format", GANG_JOURNAL_FORMAT,
                                   "id", record->id, "job", job);
    return gang_record_event(record, event, error);
}

struct gang_record *gang_record_create(const json_t *job, struct gang_error *error)
{
    struct gang_record *record = gang_allocate(1, sizeof *record);
    record->journal = -1;
    if (make_folder(record, error) == 0) {
        if ((!gang_object_store_holds(record->folder) || make_origin(record, error) == 0) &&
            open_journal(record, job, error) == 0)
            return record;
        gang_record_discard(record);
    }
    gang_record_destroy(record);
    return NULL;
}

struct gang_record *gang_record_reopen(const char *folder, struct gang_error *error)
{
    GANG_AUTO_FREE char *path = gang_format("%s/" GANG_JOURNAL_FILE, folder);
    GANG_AUTO_CLOSE int fd = open(path, append_flags & ~O_CREAT);
    if (fd < 0 || flock(fd, LOCK_EX) < 0) {
        gang_fail_errno(error, "cannot open and lock %s", path);
        return NULL;
    }
    struct gang_record *record = gang_allocate(1, sizeof *record);
    record->folder = gang_format("%s", folder);
    record->size = lseek(fd, 0, SEEK_END);
    record->journal = gang_take_fd(&fd);
    return record;
}

void gang_record_discard(const struct gang_record *record)
{
    gang_folder_remove(record->folder);
    struct gang_error ignored;
    if (record->object_store)
        gang_object_store_remove(record->object_store, &ignored);
}

void gang_record_destroy(struct gang_record *record)
{
    if (!record)
        return;
    gang_close_at(&record->journal);
    free(record->id);
    free(record->folder);
    free(record->object_store);
    free(record);
}

int gang_record_event(struct gang_record *record, json_t *event, struct gang_error *error)
{
    GANG_AUTO_BUFFER struct gang_buffer line = {0};
    json_object_set_new(event, "time", json_real(gang_wall_time()));
    gang_json_append_unfolded(&line, event, GANG_JOURNAL_TRIALS);
    gang_buffer_append(&line, "\n", 1);
    if (gang_file_write_all(record->journal, line.data, line.size) == 0) {
        record->size += (off_t)line.size;
        return 0;
    }
    gang_fail_errno(error, "cannot write the journal in %s", record->folder);
    if (ftruncate(record->journal, record->size) < 0)
        gang_fail(error, "%s, and its last line is cut short", error->text);
    return -1;
}

int gang_record_append(const char *path, int *fd, const void *bytes, size_t size,
                       struct gang_error *error)
{
    if (*fd < 0 && (*fd = open(path, append_flags, 0666)) < 0 && errno == ENOENT) {
        GANG_AUTO_FREE char *parent = gang_format("%.*s", (int)(strrchr(path, '/') - path), path);
        if (mkdir(parent, S_IRWXU) == 0)
            *fd = open(path, append_flags, 0666);
    }
    if (*fd < 0 || gang_file_write_all(*fd, bytes, size) < 0)
        return gang_fail_errno(error, "cannot write %s", path);
    return 0;
}
