#include "agent/warm.h"

#include "base/file.h"
#include "base/json.h"
#include "base/loop.h"
#include "base/memory.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>

enum {
    FORK_SECONDS = 20
};

void gang_warm_stop_waiting(struct gang_warm *warm)
{
    gang_watch_destroy(warm->watch);
    warm->watch = NULL;
}

static void on_readable(void *owner, int events)
{
    struct gang_warm *warm = owner;
    int fd = gang_watch_fd(warm->watch);
    ssize_t got = read(fd, &(char){0}, 1);
    if (got < 0 && errno == EAGAIN)
        return;
    warm->line = got == 1 ? fcntl(fd, F_DUPFD_CLOEXEC, 0) : -1;
    gang_warm_stop_waiting(warm);
    if (warm->line < 0)
        return; /* its exit tells the rest */

    /* Like an exec, a fork is waited for. */
    const struct timeval timeout = {.tv_sec = FORK_SECONDS};
    fcntl(warm->line, F_SETFL, 0);
    setsockopt(warm->line, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    setsockopt(warm->line, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    warm->ready(warm->owner);
}

int gang_warm_open(struct gang_warm *warm, void (*ready)(void *owner), void *owner,
                   struct gang_error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return gang_fail_errno(error, "cannot make a socket for the warm parent");
    *warm = (struct gang_warm){-1, gang_watch_create(ends[0], on_readable, warm), ready, owner};
    gang_watch_set(warm->watch, UV_READABLE);
    return ends[1];
}

static bool send_order(int line, const json_t *order, const int outputs[2])
{
    GANG_AUTO_BUFFER struct gang_buffer text = {0};
    gang_json_append(&text, order);
    gang_buffer_append(&text, "\n", 1);
    union {
        struct cmsghdr header;
        char room[CMSG_SPACE(sizeof(int[2]))];
    } passing = {.room = {0}};
    passing.header.cmsg_len = CMSG_LEN(sizeof(int[2]));
    passing.header.cmsg_level = SOL_SOCKET;
    passing.header.cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(&passing.header), outputs, sizeof(int[2]));
    const struct msghdr message = {.msg_iov = &(struct iovec){text.data, text.size},
                                   .msg_iovlen = 1,
                                   .msg_control = &passing,
                                   .msg_controllen = sizeof passing};
    ssize_t sent = sendmsg(line, &message, MSG_NOSIGNAL);
    return sent > 0 && gang_file_write_all(line, text.data + sent, text.size - (size_t)sent) == 0;
}

pid_t gang_warm_fork(struct gang_warm *warm, json_t *env, const char *task_server,
                     const int outputs[2], const struct gang_cgroup *cgroup,
                     struct gang_error *error)
{
    json_auto_t *order = json_pack("{sO ss s[s*s*]}", "env", env, "task_server", task_server,
                                   "cgroups", cgroup->unified, cgroup->legacy);
    int32_t pid = 0;
    ssize_t got = -1;
    /* On a socket with a time-out, even a signal that restarts other calls interrupts this one. */
    if (send_order(warm->line, order, outputs))
        while ((got = recv(warm->line, &pid, sizeof pid, MSG_WAITALL)) < 0 && errno == EINTR) {
        }
    if (got < 0 && errno == EAGAIN)
        return gang_fail(error, "its warm parent did not fork it within %ds", FORK_SECONDS);
    if (got != sizeof pid)
        return gang_fail(error, "its warm parent has gone");
    errno = -pid;
    return pid > 0 ? pid : gang_fail_errno(error, "its warm parent cannot fork");
}
