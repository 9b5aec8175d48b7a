/* Storing what a client uploads to the coordinator's pod, from standard input. */
#include "engine/kubernetes/pod/programs.h"

#include "base/file.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "engine/kubernetes/layout.h"
#include "engine/kubernetes/messages.h"
#include "engine/kubernetes/pod/store.h"
#include "remote/json_stream.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

enum {
    READ_SIZE = 256 << 10
};

static int store(struct gang_json_stream *client, json_t *message, struct gang_error *error)
{
    struct gang_pod_message_file file;
    if (gang_pod_message_decode_file(message, &file, error) < 0)
        return -1;
    const char *name = file.name;
    GANG_AUTO_CLOSE int fd =
        open("draft", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, S_IRUSR | S_IWUSR);
    for (size_t left = (size_t)file.length; left > 0;) {
        if (!client->in.size && gang_buffer_read(&client->in, client->fd, READ_SIZE) <= 0)
            return gang_fail(error, "the upload broke off");
        size_t size = GANG_MIN(left, client->in.size);
        if (gang_file_write_all(fd, client->in.data, size) < 0)
            return gang_fail_errno(error, "cannot store %s in the coordinator's pod", name);
        gang_buffer_consume(&client->in, size);
        left -= size;
        utimensat(AT_FDCWD, ".", NULL, 0);
    }
    if (fd >= 0)
        fdatasync(fd);
    if (rename("draft", basename(name)) < 0)
        return gang_fail_errno(error, "cannot store %s in the coordinator's pod", name);
    return 0;
}

int gang_pod_receive(struct gang_error *error)
{
    GANG_AUTO_JSON_STREAM struct gang_json_stream client = {STDIN_FILENO};
    if (gang_pod_enter_store(error) < 0)
        return -1;
    gang_json_stream_write(STDOUT_FILENO,
                           GANG_POD_MESSAGE(hello, .address = getenv("GANGLINE_ADDRESS")), NULL, 0);
    for (bool is_whole = false; !is_whole;) {
        json_auto_t *file = gang_json_stream_receive(&client, -1, error);
        if (!file || store(&client, file, error) < 0)
            return -1;
        is_whole = gang_text_is(gang_json_text(file, "name"), GANG_POD_PLAN);
    }
    return gang_json_stream_write(STDOUT_FILENO, GANG_POD_MESSAGE(stored, ), NULL, 0);
}
