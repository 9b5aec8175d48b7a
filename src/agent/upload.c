#include "agent/upload.h"

#include "base/json.h"
#include "base/loop.h"
#include "base/memory.h"
#include "base/text.h"
#include "outputs/draft.h"
#include "outputs/scan.h"

#include <fcntl.h>
#include <limits.h>

enum {
    CHUNKS_PER_TURN = 32 /* of the loop, while hashing */
};

struct gang_upload {
    struct gang_reliable_channel *connection;
    char *path, *stamp;
    int fd;
    struct stat facts;
    off_t offset;
    crypto_generichash_state *hash;
    json_t *entry;
    struct gang_timer *turn;
    enum {
        OPENING,
        HASHING,
        OFFERED,
        SENDING,
        SENT,
    } stage;
    gang_upload_done *done;
    void *owner;
    char chunk[GANG_CHUNK];
};

static void finish(struct gang_upload *upload, struct gang_upload_result result)
{
    json_auto_t *held = json_incref(result.entry);
    upload->done(upload->owner, &result);
}

static void fail(struct gang_upload *upload, const char *why)
{
    GANG_AUTO_FREE char *failure = gang_format("cannot keep %s: %s", upload->path, why);
    finish(upload, (struct gang_upload_result){.failure = failure, .is_final = true});
}

static void finish_changed(struct gang_upload *upload)
{
    finish(upload, (struct gang_upload_result){0});
}

/* Reads the next part of what the file held when it was opened. */
static ssize_t read_chunk(struct gang_upload *upload)
{
    size_t wanted = (size_t)GANG_MIN(upload->facts.st_size - upload->offset, (off_t)GANG_CHUNK);
    ssize_t size = pread(upload->fd, upload->chunk, wanted, upload->offset);
    upload->offset += GANG_MAX(size, 0);
    return size;
}

static void take_link(struct gang_upload *upload)
{
    ssize_t size = readlink(upload->path, upload->chunk, PATH_MAX);
    if (size < 0) {
        finish_changed(upload);
        return;
    }
    upload->entry = json_pack("{ss%}", "link", upload->chunk, (size_t)size);
    if (upload->entry)
        finish(upload, (struct gang_upload_result){upload->entry});
    else
        fail(upload, "the link's target is not UTF-8");
}

static void open_file(struct gang_upload *upload)
{
    if (!gang_text_is_valid(upload->path)) {
        fail(upload, "its name is not UTF-8");
        return;
    }
    upload->fd = open(upload->path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (upload->fd >= 0 && fstat(upload->fd, &upload->facts) == 0) {
        upload->stage = HASHING;
        gang_timer_start(upload->turn, 0);
    } else if (errno == ELOOP) {
        take_link(upload);
    } else if (errno == ENOENT || errno == ENOTDIR) {
        finish_changed(upload);
    } else {
        fail(upload, strerror(errno));
    }
}

static void offer(struct gang_upload *upload)
{
    struct stat now;
    if (fstat(upload->fd, &now) < 0 || !gang_text_is(gang_file_stamp(&now).text, upload->stamp)) {
        finish_changed(upload);
        return;
    }
    struct gang_digest digest = gang_digest_end(upload->hash);
    double modified = (double)now.st_mtim.tv_sec + (double)now.st_mtim.tv_nsec / 1e9;
    upload->entry = json_pack("{ss sI}", "digest", digest.hex, "bytes", (json_int_t)now.st_size);
    json_object_set_new(upload->entry, "modified", json_real(modified));
    if (now.st_mode & S_IXUSR)
        json_object_set(upload->entry, "executable", json_true());
    upload->stage = OFFERED;
    gang_reliable_channel_send(upload->connection,
                               GANG_MESSAGE(offer, .path = upload->path, .digest = digest.hex),
                               NULL, 0);
}

static void hash_some(struct gang_upload *upload)
{
    for (int i = 0; i < CHUNKS_PER_TURN; i++) {
        ssize_t size = read_chunk(upload);
        if (size < 0) {
            fail(upload, strerror(errno));
            return;
        }
        if (size == 0) {
            offer(upload);
            return;
        }
        crypto_generichash_update(upload->hash, (unsigned char *)upload->chunk, (size_t)size);
    }
    /* With no delay, the loop would run this again before it looked at its sockets. */
    gang_timer_start(upload->turn, 1);
}

static void on_turn(void *owner)
{
    struct gang_upload *upload = owner;
    if (upload->stage == OPENING)
        open_file(upload);
    else
        hash_some(upload);
}

/* If the file changes under this, or cannot be read, the store sees that by the digest. */
void gang_upload_resume(struct gang_upload *upload)
{
    while (upload && upload->stage == SENDING &&
           !gang_reliable_channel_is_full(upload->connection)) {
        ssize_t size = read_chunk(upload);
        if (size <= 0)
            upload->stage = SENT;
        gang_reliable_channel_send(upload->connection, GANG_MESSAGE(content, ), upload->chunk,
                                   (size_t)GANG_MAX(size, 0));
    }
}

void gang_upload_deliver(struct gang_upload *upload, const struct gang_message *message)
{
    if (message->type == GANG_MESSAGE_WANTED) {
        upload->stage = SENDING;
        upload->offset = 0;
        gang_upload_resume(upload);
        return;
    }
    struct gang_upload_result result = {.is_final = message->stored.was_refused};
    if (!message->stored.was_refused && !message->stored.has_changed)
        result.entry = upload->entry;
    finish(upload, result);
}

struct gang_upload *gang_upload_start(struct gang_reliable_channel *connection, const char *path,
                                      const char *stamp, gang_upload_done *done, void *owner)
{
    struct gang_upload *upload = gang_allocate(1, sizeof *upload);
    upload->connection = connection;
    upload->fd = -1;
    upload->hash = gang_digest_begin();
    upload->turn = gang_timer_create(on_turn, upload);
    upload->done = done;
    upload->owner = owner;
    gang_set_text(&upload->path, path);
    gang_set_text(&upload->stamp, stamp);
    gang_timer_start(upload->turn, 0);
    return upload;
}

void gang_upload_destroy(struct gang_upload *upload)
{
    if (!upload)
        return;
    gang_timer_destroy(upload->turn);
    gang_close_at(&upload->fd);
    json_decref(upload->entry);
    free(upload->hash);
    free(upload->path);
    free(upload->stamp);
    free(upload);
}
