#include "store/helper.h"

#include "base/memory.h"
#include "host/install.h"
#include "host/spawn.h"
#include "spec/store_url.h"
#include "store/messages.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

/* A new array, or NULL. */
static json_t *make_command(bool uses_fsspec, struct gang_error *error)
{
    if (uses_fsspec) {
        GANG_AUTO_FREE char *python = gang_install_python(error);
        if (python)
            return json_pack("[sss]", python, "-c",
                             GANG_PYTHON_RUNNING("gangline._client.store_helper"));
        gang_fail_in(error, "it needs Python with Gangline and fsspec");
        return NULL;
    }
    GANG_AUTO_FREE char *program = gang_install_find("gangline-data");
    if (program)
        return json_pack("[ss]", program, "store");
    gang_fail(error, "it needs libexec/gangline/gangline-data, which is not installed");
    return NULL;
}

static int start(struct gang_store_helper *helper, const char *url, bool uses_fsspec,
                 struct gang_error *error)
{
    json_auto_t *words = make_command(uses_fsspec, error);
    if (!words)
        return -1;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return gang_fail_errno(error, "cannot start its helper");
    GANG_AUTO_CLOSE int far = ends[1];
    helper->stream.fd = ends[0];
    /* Its own output goes nowhere, since a library may print the URL. */
    const struct gang_spawn spawn = {json_string_value(json_array_get(words, 0)),
                                     words,
                                     environ,
                                     {-1, -1, -1, far},
                                     .death_signal = SIGKILL};
    if ((helper->pid = gang_spawn(&spawn, error)) < 0)
        return -1;
    gang_json_stream_send(&helper->stream, GANG_STORE_MESSAGE(open, .url = url));
    return 0;
}

int gang_store_helper_start(struct gang_store_helper *helper, const char *url,
                            struct gang_error *error)
{
    return start(helper, url, gang_store_kind_of(url) == GANG_STORE_URL, error);
}

int gang_store_helper_start_fsspec(struct gang_store_helper *helper, const char *url,
                                   struct gang_error *error)
{
    return start(helper, url, true, error);
}

int gang_store_helper_read_answer(json_t *answer, bool *is_lasting, struct gang_error *error)
{
    struct gang_store_message message;
    if (gang_store_message_decode(answer, &message, error) < 0)
        return -1;
    if (message.type != GANG_STORE_FAILED)
        return 0;
    if (is_lasting)
        *is_lasting = message.failed.is_lasting;
    return gang_fail(error, "%s", message.failed.reason);
}

int gang_store_helper_receive(struct gang_store_helper *helper, struct gang_error *error)
{
    json_auto_t *answer = gang_json_stream_receive(&helper->stream, -1, error);
    return answer ? gang_store_helper_read_answer(answer, NULL, error) : -1;
}

int gang_store_helper_ask(struct gang_store_helper *helper, json_t *request,
                          struct gang_error *error)
{
    gang_json_stream_send(&helper->stream, request);
    return gang_store_helper_receive(helper, error);
}

void gang_store_helper_stop(struct gang_store_helper *helper)
{
    gang_json_stream_close(&helper->stream);
    /* An engine that reaps all children may have done so already. */
    if (helper->pid > 0 && waitpid(helper->pid, NULL, WNOHANG) == 0) {
        kill(helper->pid, SIGKILL);
        waitpid(helper->pid, NULL, 0);
    }
    helper->pid = 0;
}
