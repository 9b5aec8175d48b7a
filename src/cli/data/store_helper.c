#include "cli/data/store_helper.h"

#include "base/clock.h"
#include "base/memory.h"
#include "fs/fs.h"
#include "remote/json_stream.h"
#include "store/messages.h"

#include <poll.h>

enum {
    SOCKET_FD = 3,
    STEP = 1 << 20,
    PULSE_MS = 5000,
};

static int pump(struct gang_fs_reader *reader, struct gang_fs_writer *writer,
                struct gang_error *error)
{
    GANG_AUTO_FREE char *bytes = gang_must(malloc(STEP));
    int64_t last_pulse = gang_now_ms();
    for (uint64_t done = 0;;) {
        ssize_t got = gang_fs_read(reader, done, bytes, STEP, reader->status.size, error);
        if (got <= 0)
            return got < 0 ? -1 : gang_fs_publish(writer, error);
        if (gang_fs_write(writer, bytes, (size_t)got, error) < 0)
            return -1;
        done += (uint64_t)got;
        if (gang_now_ms() - last_pulse > PULSE_MS &&
            gang_json_stream_write(SOCKET_FD, json_object(), NULL, 0) == 0)
            last_pulse = gang_now_ms();
    }
}

static int copy(const char *from, const char *to, struct gang_error *error)
{
    GANG_AUTO_FREE char *folder = gang_format("%.*s", (int)(strrchr(to, '/') - to), to);
    if (!gang_fs_is_remote(to) && gang_fs_make_folder(folder, error) < 0)
        return -1;
    struct gang_fs_reader *reader = gang_fs_open(from, error);
    struct gang_fs_writer *writer = reader ? gang_fs_create(to, GANG_FS_REPLACE, error) : NULL;
    int result = writer ? pump(reader, writer, error) : -1;
    gang_fs_release(writer);
    gang_fs_close(reader);
    return result;
}

static int obey(const struct gang_store_message *request, char **root, struct gang_error *error)
{
    GANG_AUTO_FREE char *path = NULL;
    switch (request->type) {
    case GANG_STORE_OPEN:
        gang_set_text(root, request->open.url);
        return 0;
    case GANG_STORE_PUT:
        path = gang_must(gang_fs_join(*root, request->put.name));
        return copy(request->put.file, path, error);
    case GANG_STORE_GET:
        path = gang_must(gang_fs_join(*root, request->get.name));
        return copy(path, request->get.file, error);
    case GANG_STORE_REMOVE:
        path = gang_must(gang_fs_join(*root, request->remove.name));
        if (gang_fs_remove(path, true, error) < 0 && error->code != GANG_ERROR_NOT_FOUND)
            return -1;
        return 0;
    default:
        return gang_fail(error, "that is not a request");
    }
}

/* HDFS may be only out of reach, unless it has refused for a known reason. */
static bool is_lasting(const char *root, const struct gang_error *error)
{
    return !gang_fs_is_remote(root) ||
           (error->code != GANG_ERROR_STORAGE && error->code != GANG_ERROR_SYSTEM &&
            error->code != GANG_ERROR_TIMEOUT);
}

int gang_store_helper_serve(struct gang_error *error)
{
    GANG_AUTO_JSON_STREAM struct gang_json_stream caller = {SOCKET_FD};
    GANG_AUTO_FREE char *root = gang_format("/dev/null"); /* until "open" */
    for (;;) {
        /* Hours may pass between two outputs. This process dies with its caller. */
        if (!caller.in.size)
            poll(&(struct pollfd){SOCKET_FD, POLLIN}, 1, -1);
        json_auto_t *json = gang_json_stream_receive(&caller, -1, error);
        struct gang_store_message request;
        if (!json || gang_store_message_decode(json, &request, error) < 0)
            return -1;
        if (obey(&request, &root, error) == 0)
            gang_json_stream_send(&caller, GANG_STORE_MESSAGE(done, ));
        else
            gang_json_stream_send(&caller,
                                  GANG_STORE_MESSAGE(failed, .reason = error->text,
                                                     .is_lasting = is_lasting(root, error)));
    }
}
