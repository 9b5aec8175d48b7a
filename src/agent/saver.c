#include "agent/saver.h"

#include "agent/upload.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/loop.h"
#include "base/memory.h"
#include "outputs/changes.h"
#include "outputs/scan.h"

#include <math.h>

enum {
    PAUSE_MS = 1000,
    PAUSE_PER_SCAN = 50, /* times its length, so that a large folder costs 2% of a CPU */
    /* A pass looks again after its uploads, for the rest of a checkpoint that was being written. */
    MOST_ROUNDS = 3,
    RACY_MS = 50, /* a file this new could change again within its clock's tick */
    STORE_TIMEOUT_MS = 60 * 60 * 1000, /* for one file */
};

struct gang_saver {
    struct gang_reliable_channel *connection;
    json_t *patterns, *home, *snapshots, *manifest;
    json_t *seen; /* the stamp of each file that needs no storing */
    struct gang_timer *pause, *timeout;
    int64_t scan_ms;
    bool has_failed;           /* to keep some file */
    void (*done)(void *owner); /* set once the last pass is due */
    void *owner;
    bool is_suspended;
    json_t *recalled; /* a new coordinator's manifest, while that arrives; or NULL */

    /* The pass that is under way, if `uncommitted` is not NULL. */
    json_t *uncommitted; /* as in an "outputs" event */
    bool is_last;
    int rounds;

    /* Its round. */
    json_t *scan;
    json_t *changed; /* the paths to upload */
    size_t next;     /* of those */
    bool is_racy;    /* the file that is being uploaded */
    bool has_missed; /* a file changed while it was read */
    struct gang_upload *upload;
};

static void begin_pass(void *owner);
static gang_upload_done on_uploaded;

static void replace(json_t **place, json_t *value)
{
    json_decref(*place);
    *place = value;
}

/* This fails the run. What else can be kept still is. */
static void complain(struct gang_saver *saver, const char *text)
{
    if (!saver->has_failed)
        gang_reliable_channel_send(saver->connection, GANG_MESSAGE(unsaved, .text = text), NULL, 0);
    saver->has_failed = true;
}

static void end_pass(struct gang_saver *saver)
{
    replace(&saver->uncommitted, NULL);
    gang_timer_stop(saver->timeout);
    if (saver->is_last)
        saver->done(saver->owner);
    else if (saver->done)
        gang_timer_start(saver->pause, 0);
    else
        gang_timer_start(saver->pause, GANG_MAX(saver->scan_ms * PAUSE_PER_SCAN, PAUSE_MS));
}

/* Sends the next part of what the pass has found, or ends the pass. */
static void commit(struct gang_saver *saver)
{
    json_auto_t *files = json_object();
    for (void *next; json_object_size(files) < GANG_FILES_PER_MESSAGE &&
                     (next = json_object_iter(saver->uncommitted));) {
        json_object_set(files, json_object_iter_key(next), json_object_iter_value(next));
        json_object_del(saver->uncommitted, json_object_iter_key(next));
    }
    if (json_object_size(files) == 0) {
        end_pass(saver);
        return;
    }
    bool has_more = json_object_size(saver->uncommitted) > 0;
    gang_reliable_channel_send(
        saver->connection, GANG_MESSAGE(outputs, .files = files, .has_more = has_more), NULL, 0);
}

static void note_removals(struct gang_saver *saver)
{
    const char *path;
    json_t *entry;
    void *spare;
    json_object_foreach_safe(saver->manifest, spare, path, entry)
    {
        if (json_object_get(saver->scan, path))
            continue;
        json_object_set(saver->uncommitted, path, json_null());
        json_object_del(saver->seen, path);
        json_object_del(saver->manifest, path);
    }
}

static void leave_out_open_files(struct gang_saver *saver)
{
    json_auto_t *open = gang_outputs_find_open();
    for (size_t i = json_array_size(saver->changed); i-- > 0;) {
        const char *stamp = gang_json_text(saver->scan, gang_json_text_at(saver->changed, i));
        if (json_object_get(open, stamp))
            json_array_remove(saver->changed, i);
    }
}

static json_t *scan(const struct gang_saver *saver)
{
    return gang_outputs_scan(saver->patterns, json_string_value(saver->home),
                             json_string_value(saver->snapshots));
}

static void look_for_changes(struct gang_saver *saver)
{
    struct gang_error error;
    int64_t began = gang_now_ms();
    replace(&saver->scan, scan(saver));
    replace(&saver->changed, json_array());
    if (gang_outputs_find_changes(saver->scan, saver->seen, saver->manifest, saver->changed,
                                  &error) < 0)
        complain(saver, error.text);
    if (!saver->is_last && json_array_size(saver->changed))
        leave_out_open_files(saver);
    saver->scan_ms = gang_now_ms() - began;
    saver->next = 0;
    saver->has_missed = false;
    saver->rounds++;
}

static bool is_racy(const char *path)
{
    struct stat facts;
    if (lstat(path, &facts) < 0)
        return true;
    double changed = (double)facts.st_ctim.tv_sec + (double)facts.st_ctim.tv_nsec / 1e9;
    double age_ms = (gang_wall_time() - changed) * 1000;
    return fabs(age_ms) < (double)RACY_MS;
}

/* Starts the next upload; or, if there is none to start, commits. */
static void go_on(struct gang_saver *saver)
{
    bool is_round_over = saver->next == json_array_size(saver->changed);
    if (is_round_over && saver->rounds < MOST_ROUNDS)
        look_for_changes(saver);
    if (saver->next < json_array_size(saver->changed)) {
        const char *path = gang_json_text_at(saver->changed, saver->next);
        saver->is_racy = !saver->is_last && is_racy(path);
        saver->upload = gang_upload_start(saver->connection, path,
                                          gang_json_text(saver->scan, path), on_uploaded, saver);
        gang_timer_start(saver->timeout, STORE_TIMEOUT_MS);
        return;
    }
    /* An old checkpoint stays until the one that replaced it is stored. */
    if (!saver->has_missed && !saver->has_failed)
        note_removals(saver);
    else if (saver->has_missed && saver->is_last)
        complain(saver, "cannot keep its files: another process keeps changing them");
    commit(saver);
}

static void on_uploaded(void *owner, const struct gang_upload_result *result)
{
    struct gang_saver *saver = owner;
    const char *path = gang_json_text_at(saver->changed, saver->next++);
    if (result->failure)
        complain(saver, result->failure);
    saver->has_failed = saver->has_failed || result->is_final;
    if (result->entry && !json_equal(result->entry, json_object_get(saver->manifest, path))) {
        json_object_set(saver->manifest, path, result->entry);
        json_object_set(saver->uncommitted, path, result->entry);
    }
    if (result->is_final || (result->entry && !saver->is_racy))
        json_object_set_nocheck(saver->seen, path, json_object_get(saver->scan, path));
    saver->has_missed = saver->has_missed || (!result->entry && !result->is_final);
    gang_upload_destroy(saver->upload);
    saver->upload = NULL;
    go_on(saver);
}

static void begin_pass(void *owner)
{
    struct gang_saver *saver = owner;
    saver->uncommitted = json_object();
    saver->is_last = saver->done != NULL;
    saver->rounds = 0;
    saver->next = 0;
    replace(&saver->changed, NULL);
    go_on(saver);
}

/* The store is not answering, so the agent gives up its slot. */
static void on_timeout(void *owner)
{
    struct gang_saver *saver = owner;
    GANG_AUTO_FREE char *text = gang_format("waited %s for the store to take %s",
                                            gang_duration_label(STORE_TIMEOUT_MS).text,
                                            gang_json_text_at(saver->changed, saver->next));
    complain(saver, text);
    gang_reliable_channel_send(saver->connection, GANG_MESSAGE(unfit, .text = text), NULL, 0);
}

struct gang_saver *gang_saver_start(struct gang_reliable_channel *connection,
                                    const struct gang_message_start *order, json_t *manifest)
{
    json_t *home = json_object_get(order->env, "HOME");
    struct gang_saver *saver = gang_allocate(1, sizeof *saver);
    *saver = (struct gang_saver){.connection = connection,
                                 .patterns = json_incref(order->outputs),
                                 .home = json_incref(home),
                                 .manifest = json_incref(manifest),
                                 .snapshots = gang_json_string(order->snapshots),
                                 .pause = gang_timer_create(begin_pass, saver),
                                 .timeout = gang_timer_create(on_timeout, saver)};
    saver->seen = scan(saver);
    gang_timer_start(saver->pause, PAUSE_MS);
    return saver;
}

void gang_saver_finish(struct gang_saver *saver, void (*done)(void *owner), void *owner)
{
    saver->done = done;
    saver->owner = owner;
    if (saver->uncommitted || saver->is_suspended)
        return;
    gang_timer_stop(saver->pause);
    begin_pass(saver);
}

void gang_saver_suspend(struct gang_saver *saver)
{
    saver->is_suspended = true;
    gang_upload_destroy(saver->upload);
    saver->upload = NULL;
    replace(&saver->uncommitted, NULL);
    replace(&saver->recalled, NULL);
    gang_timer_stop(saver->pause);
    gang_timer_stop(saver->timeout);
}

void gang_saver_reconcile(struct gang_saver *saver)
{
    replace(&saver->recalled, json_object());
    gang_reliable_channel_send(saver->connection, GANG_MESSAGE(recall, .skip = 0), NULL, 0);
}

/* Marks for storing each file of `one` manifest that the `other` has differently, or not at all. */
static void forget_differences(struct gang_saver *saver, json_t *one, const json_t *other)
{
    const char *path;
    const json_t *entry;
    json_object_foreach(one, path, entry)
        if (!json_equal(entry, json_object_get(other, path)))
            json_object_del(saver->seen, path);
}

static void take_recalled(struct gang_saver *saver, const struct gang_message_recalled *part)
{
    json_object_update(saver->recalled, part->files);
    if (part->has_more) {
        int known = (int)json_object_size(saver->recalled);
        gang_reliable_channel_send(saver->connection, GANG_MESSAGE(recall, .skip = known), NULL, 0);
        return;
    }
    forget_differences(saver, saver->manifest, saver->recalled);
    forget_differences(saver, saver->recalled, saver->manifest);
    json_object_clear(saver->manifest); /* which the agent shares */
    json_object_update(saver->manifest, saver->recalled);
    replace(&saver->recalled, NULL);
    saver->is_suspended = false;
    begin_pass(saver);
}

void gang_saver_deliver(struct gang_saver *saver, const struct gang_message *message)
{
    if (message->type == GANG_MESSAGE_RECALLED) {
        if (saver->recalled)
            take_recalled(saver, &message->recalled);
        return;
    }
    if (message->type != GANG_MESSAGE_COMMITTED && saver->upload)
        gang_upload_deliver(saver->upload, message);
    else if (message->type == GANG_MESSAGE_COMMITTED && saver->uncommitted)
        commit(saver);
}

void gang_saver_resume(struct gang_saver *saver)
{
    if (saver)
        gang_upload_resume(saver->upload);
}

void gang_saver_destroy(struct gang_saver *saver)
{
    if (!saver)
        return;
    gang_upload_destroy(saver->upload);
    gang_timer_destroy(saver->pause);
    gang_timer_destroy(saver->timeout);
    json_decref(saver->patterns);
    json_decref(saver->home);
    json_decref(saver->snapshots);
    json_decref(saver->manifest);
    json_decref(saver->seen);
    json_decref(saver->uncommitted);
    json_decref(saver->recalled);
    json_decref(saver->scan);
    json_decref(saver->changed);
    free(saver);
}
