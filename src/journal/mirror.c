#include "journal/mirror.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"
#include "journal/folder.h"
#include "journal/object_store.h"
#include "journal/outputs.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#define CLAIM_FILE "mirror" /* which also gets the reason for a failure */

enum {
    LOOK_MS = 100,
    RETRY_MS = 1000,
    LAST_TRIES = 5,
    NOTE_MS = 10000,
    TIMEOUT_MS = 30 * 60 * 1000,
};

struct mirror {
    const struct gang_record *record;
    struct gang_run *run;
    json_t *due;     /* the files that are complete and not yet copied, as keys */
    json_t *content; /* the digests of the outputs that are due or copied, as keys */
    off_t copied;    /* of the journal */
    bool urgent;     /* something other than samples and metrics is waiting */
    bool has_new_outputs;
    int64_t beat; /* when the last was */
};

int gang_mirror_claim(const struct gang_record *record, struct gang_error *error)
{
    GANG_AUTO_FREE char *path = gang_format("%s/" CLAIM_FILE, record->folder);
    GANG_AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0)
        return gang_fail_errno(error, "cannot create and lock %s", path);
    return gang_take_fd(&fd);
}

/* Copies the bytes from `offset` to `end` (-1 for all) of a file, if it is there. Both names start
 * with a slash, and go on from the run's folder. */
static int copy(const struct mirror *mirror, const char *name, const char *new_name, off_t offset,
                off_t end, struct gang_error *error)
{
    GANG_AUTO_FREE char *source = gang_format("%s%s", mirror->record->folder, name);
    GANG_AUTO_FREE char *target = gang_format("%s%s", mirror->record->object_store, new_name);
    GANG_AUTO_CLOSE int fd = open(source, O_RDONLY | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT)
        return 0;
    if (fd < 0)
        return gang_fail_errno(error, "cannot read %s", source);
    off_t size = (end < 0 ? lseek(fd, 0, SEEK_END) : end) - offset;
    return gang_object_store_put(target, fd, offset, size, error);
}

static void note_files(struct mirror *mirror, const char *task, int attempt)
{
    GANG_AUTO_FREE char *log = gang_log_path("", task, attempt);
    GANG_AUTO_FREE char *result = gang_result_path("", task, attempt);
    json_object_set(mirror->due, log, json_true());
    json_object_set(mirror->due, result, json_true());
}

static void note_outputs(struct mirror *mirror, const json_t *files)
{
    json_auto_t *digests = json_object();
    gang_outputs_add_digests(files, digests);
    const char *digest;
    const json_t *unused;
    json_object_foreach(digests, digest, unused) {
        GANG_AUTO_FREE char *name = gang_output_path("", digest);
        GANG_AUTO_FREE char *target = gang_output_path(mirror->record->object_store, digest);
        if (access(target, F_OK) < 0)
            json_object_set(mirror->due, name, json_true());
    }
    json_object_update(mirror->content, digests);
    mirror->has_new_outputs = true;
}

/* For when the journal on the object store is up to date. */
static void remove_replaced_outputs(struct mirror *mirror)
{
    if (!mirror->has_new_outputs)
        return;
    mirror->has_new_outputs = false;
    json_auto_t *used = gang_outputs_digests(mirror->run->outputs);
    const char *digest;
    const json_t *unused;
    void *spare;
    json_object_foreach_safe(mirror->content, spare, digest, unused)
    {
        if (json_object_get(used, digest))
            continue;
        GANG_AUTO_FREE char *path = gang_output_path(mirror->record->object_store, digest);
        struct gang_error ignored;
        gang_object_store_remove(path, &ignored);
        json_object_del(mirror->content, digest);
    }
}

static void read_news(struct mirror *mirror)
{
    for (json_t *event; (event = gang_run_next(mirror->run)); json_decref(event)) {
        const char *kind = gang_json_text(event, "event");
        if (gang_text_is(kind, "exit") || json_object_get(event, "resumed_from"))
            note_files(mirror, gang_json_text(event, "task"),
                       gang_json_int_or(event, "attempt", 0));
        if (gang_text_is(kind, "outputs"))
            note_outputs(mirror, json_object_get(event, "files"));
        mirror->urgent |= !gang_text_is(kind, "sample") && !gang_text_is(kind, "metrics");
    }
    const char *name;
    const json_t *task;
    if (mirror->run->over)
        json_object_foreach(mirror->run->tasks, name, task)
            if (gang_text_is(gang_json_text(task, "state"), "lost"))
                note_files(mirror, name, gang_json_int_or(task, "attempt", 0));
}

static int copy_due_files(struct mirror *mirror, struct gang_error *error)
{
    for (void *next; (next = json_object_iter(mirror->due));) {
        const char *name = json_object_iter_key(next);
        if (copy(mirror, name, name, 0, -1, error) < 0)
            return -1;
        json_object_del(mirror->due, name);
    }
    return 0;
}

static int copy_news(struct mirror *mirror, struct gang_error *error)
{
    bool beat_due = gang_now_ms() - mirror->beat >= GANG_OBJECT_STORE_BEAT_SECONDS * 1000L;
    if (beat_due &&
        gang_object_store_beat(mirror->record->object_store, mirror->record->folder, error) == 0)
        mirror->beat = gang_now_ms();
    off_t end = gang_run_offset(mirror->run);
    if ((!beat_due && !mirror->urgent) || end == mirror->copied)
        return 0;
    GANG_AUTO_FREE char *part =
        gang_format("/" GANG_OBJECT_STORE_PARTS "/%lld", (long long)mirror->copied);
    if (copy_due_files(mirror, error) < 0 ||
        copy(mirror, "/" GANG_JOURNAL_FILE, part, mirror->copied, end, error) < 0)
        return -1;
    mirror->copied = end;
    mirror->urgent = false;
    remove_replaced_outputs(mirror);
    return 0;
}

static int copy_rest(struct mirror *mirror, struct gang_error *error)
{
    if (copy_due_files(mirror, error) < 0 ||
        copy(mirror, "/" GANG_JOURNAL_FILE, "/" GANG_JOURNAL_FILE, 0, -1, error) < 0)
        return -1;
    GANG_AUTO_FREE char *parts =
        gang_format("%s/" GANG_OBJECT_STORE_PARTS, mirror->record->object_store);
    GANG_AUTO_FREE char *alive =
        gang_format("%s/" GANG_OBJECT_STORE_ALIVE, mirror->record->object_store);
    remove_replaced_outputs(mirror);
    struct gang_error ignored; /* with the whole journal there, nothing reads these */
    gang_object_store_remove(parts, &ignored);
    gang_object_store_remove(alive, &ignored);
    return 0;
}

static int copy_all(struct mirror *mirror, struct gang_error *error)
{
    bool complained = false;
    for (read_news(mirror); !mirror->run->over; read_news(mirror)) {
        bool failed = copy_news(mirror, error) < 0;
        if (failed && !complained)
            gang_say("warning: %s; trying again, while the run goes on", error->text);
        complained = complained || failed;
        gang_sleep_ms(failed ? RETRY_MS : LOOK_MS);
    }
    for (int tries = 1; copy_rest(mirror, error) < 0; tries++) {
        if (tries == LAST_TRIES)
            return -1;
        gang_sleep_ms(RETRY_MS);
    }
    return 0;
}

static bool lock_within(int fd, int kind, int64_t limit_ms)
{
    for (int64_t deadline = gang_now_ms() + limit_ms; flock(fd, kind | LOCK_NB) < 0;) {
        if (gang_now_ms() > deadline)
            return false;
        gang_sleep_ms(LOOK_MS / 5);
    }
    return true;
}

void gang_mirror_run(const struct gang_record *record, int claim)
{
    struct gang_error error;
    struct mirror mirror = {record,         gang_run_open(record->folder, &error),
                            json_object(),  json_object(),
                            .urgent = true, .beat = gang_now_ms()};
    int result = mirror.run ? copy_all(&mirror, &error) : -1;
    if (result < 0)
        dprintf(claim, "%s", error.text);
    close(claim);
    dup2(STDOUT_FILENO, STDERR_FILENO); /* a caller may be waiting for that pipe to close */
    gang_run_close(mirror.run);
    json_decref(mirror.due);
    json_decref(mirror.content);

    /* A reader that never lets go does not keep the origin for ever. */
    GANG_AUTO_CLOSE int origin = open(record->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (result == 0 && origin >= 0) {
        lock_within(origin, LOCK_EX, TIMEOUT_MS);
        gang_folder_remove(record->folder);
    }
}

int gang_mirror_await(const struct gang_run *run, struct gang_error *error)
{
    if (gang_text_is(run->folder, run->kept))
        return 0;
    GANG_AUTO_FREE char *path = gang_format("%s/" CLAIM_FILE, run->folder);
    GANG_AUTO_CLOSE int claim = open(path, O_RDONLY | O_CLOEXEC);
    if (claim >= 0 && !lock_within(claim, LOCK_SH, NOTE_MS)) {
        gang_say("waiting up to %s for the run to be copied to %s",
                 gang_duration_label(TIMEOUT_MS).text, run->kept);
        lock_within(claim, LOCK_SH, TIMEOUT_MS);
    }
    GANG_AUTO_FREE char *journal = gang_format("%s/" GANG_JOURNAL_FILE, run->kept);
    GANG_AUTO_BUFFER struct gang_buffer reason = {0};
    if (access(journal, F_OK) == 0)
        return 0;
    gang_file_peek(&reason, run->folder, CLAIM_FILE);
    return gang_fail(error, "the run is not whole in %s: %s; all of it is in %s", run->kept,
                     reason.size ? gang_buffer_text(&reason) : "copying did not end", run->folder);
}
