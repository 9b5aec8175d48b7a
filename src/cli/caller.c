#include "cli/caller.h"

#include "base/json.h"
#include "base/text.h"
#include "report/results.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

static void send_all(int socket, const char *bytes, size_t size)
{
    for (ssize_t sent; size > 0; bytes += sent, size -= (size_t)sent) {
        sent = send(socket, bytes, size, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR)
            return;
        sent = sent < 0 ? 0 : sent;
    }
}

static json_t *make_news(const struct gang_run *run, const json_t *event)
{
    const char *kind = gang_json_text(event, "event");
    const json_t *task = json_object_get(run->tasks, gang_json_text(event, "task"));
    if (gang_text_is(kind, "ask"))
        return json_pack("{si}", "ask", gang_json_int_or(event, "trial", 0));
    if (!gang_text_is(gang_json_text(task, "role"), "trial"))
        return NULL;
    if (gang_text_is(kind, "result"))
        return json_pack("{so}", "result", gang_results_entry(run, task, true));
    if (gang_text_is(kind, "metrics"))
        return json_pack("{sO si}", "metrics", json_object_get(event, "values"), "trial",
                         gang_json_int_or(task, "index", 0));
    return NULL;
}

void gang_caller_tell(int *caller, int coordinator, const struct gang_run *run, const json_t *event)
{
    json_auto_t *news = *caller < 0 ? NULL : make_news(run, event);
    if (!news)
        return;
    GANG_AUTO_BUFFER struct gang_buffer line = {0};
    gang_json_append(&line, news);
    gang_buffer_append(&line, "\n", 1);
    for (size_t done = 0; done < line.size && *caller >= 0;) {
        ssize_t sent =
            send(*caller, line.data + done, line.size - done, MSG_NOSIGNAL | MSG_DONTWAIT);
        if (sent >= 0) {
            done += (size_t)sent;
            continue;
        }
        if (errno != EAGAIN && errno != EINTR)
            return;
        /* The program may itself be waiting for room to answer, and reads nothing meanwhile. */
        poll(&(struct pollfd){*caller, POLLIN | POLLOUT}, 1, -1);
        gang_caller_pass_on_answers(caller, coordinator);
    }
}

void gang_caller_pass_on_answers(int *caller, int coordinator)
{
    char bytes[4096];
    ssize_t got = *caller < 0 ? -1 : recv(*caller, bytes, sizeof bytes, MSG_DONTWAIT);
    if (got > 0)
        send_all(coordinator, bytes, (size_t)got);
    else if (got == 0)
        *caller = -1;
}
