#include "engine/kubernetes/pod/stage_in.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"
#include "engine/kubernetes/layout.h"
#include "engine/kubernetes/messages.h"
#include "staging/manifest.h"
#include "staging/unpack.h"
#include "wire/blocking_channel.h"

#include <sys/stat.h>

enum {
    FIRST_DIAL_MS = 1000,
    DIAL_MS = 5000,
    REDIAL_PAUSE_MS = 50,
    ANSWER_MS = 60 * 1000,
};

struct download {
    struct gang_blocking_channel *channel;
    size_t artifact;
    int64_t offset;
};

static int ask(struct gang_blocking_channel *channel, json_t *request, struct gang_frame *answer,
               struct gang_error *error)
{
    *answer = (struct gang_frame){0};
    int result = gang_blocking_channel_send(channel, request, NULL, 0, ANSWER_MS, error) < 0
                     ? -1
                     : gang_blocking_channel_receive(channel, answer, ANSWER_MS, error);
    if (result == 0)
        return gang_fail(error, "waited %s for the coordinator",
                         gang_duration_label(ANSWER_MS).text);
    return result < 0 ? gang_fail_in(error, "lost the coordinator") : 0;
}

static ssize_t fetch(void *owner, const void **bytes, struct gang_error *error)
{
    struct download *download = owner;
    struct gang_frame chunk;
    if (ask(download->channel,
            GANG_POD_MESSAGE(fetch, .artifact = (int)download->artifact,
                             .offset = download->offset),
            &chunk, error) < 0)
        return -1;
    json_decref(chunk.head);
    download->offset += (int64_t)chunk.size;
    *bytes = chunk.data;
    return (ssize_t)chunk.size;
}

static int place_artifact(const struct gang_pod_init_setup *setup, struct download download,
                          const char *name, struct gang_error *error)
{
    bool is_ours = gang_text_is(name, GANG_SHIPPED_PACKAGE),
         is_python = gang_text_is(name, GANG_SHIPPED_PYTHON);
    GANG_AUTO_FREE char *folder = is_ours ? gang_format(GANG_POD_PACKAGE)
                                  : gang_text_is(name, GANG_SHIPPED_FILES)
                                      ? gang_format(GANG_POD_WORK)
                                      : gang_format(GANG_POD_WORK "/%s", name);
    if (gang_unpack(fetch, &download, folder, error) < 0)
        return gang_fail_in(error, "cannot unpack %s", is_python ? "the packed environment" : name);
    if (is_python)
        return setenv(GANG_PACKED_VARIABLE, folder, 1);
    if (is_ours || setup->stays)
        return 0;
    if (chdir(GANG_POD_WORK) < 0)
        return gang_fail_errno(error, "cannot enter " GANG_POD_WORK);
    return setenv("PWD", GANG_POD_WORK, 1);
}

/* A user id that the image does not know has no home, and no name for Python's getpass. */
static void set_variables(void)
{
    const char *home = getenv("HOME");
    if (!home || gang_text_is(home, "/") || gang_folder_make(home) < 0 || access(home, W_OK) < 0) {
        gang_folder_make(GANG_POD_HOME);
        setenv("HOME", GANG_POD_HOME, 1);
        setenv("USER", "gangline", 0);
    }
    GANG_AUTO_FREE char *path =
        gang_format("%s:" GANG_POD_BIN, getenv("PATH") ?: "/usr/local/bin:/usr/bin:/bin");
    setenv("PATH", path, 1);
    setenv("GANGLINE_PYTHONPATH", GANG_POD_PACKAGE ":" GANG_POD_WORK "/__modules__", 1);
}

struct gang_label gang_pod_provider_endpoint(const struct gang_pod_init_setup *setup, int tries)
{
    struct gang_label endpoint;
    const char *second = strchr(setup->provider, ',');
    const char *start = second && tries % 2 ? second + 1 : setup->provider;
    snprintf(endpoint.text, sizeof endpoint.text, "%.*s", (int)strcspn(start, ","), start);
    return endpoint;
}

static int dial(struct gang_blocking_channel *channel, const struct gang_pod_init_setup *setup,
                const struct gang_key *secret, struct gang_error *error)
{
    int64_t deadline = gang_now_ms() + setup->timeout_ms;
    for (int tries = 0;; tries++) {
        /* The first pod's address leads nowhere once that pod is lost, so the first try is short.
         */
        if (gang_blocking_channel_open(channel, gang_pod_provider_endpoint(setup, tries).text,
                                       secret, tries ? DIAL_MS : FIRST_DIAL_MS, error) == 0)
            return 0;
        if (gang_now_ms() > deadline)
            return gang_fail_in(error, "waited %s for the coordinator at %s",
                                gang_duration_label(setup->timeout_ms).text, setup->provider);
        gang_sleep_ms(REDIAL_PAUSE_MS);
    }
}

int gang_pod_stage_in(const struct gang_pod_init_setup *setup, const struct gang_key *secret,
                      struct gang_timeouts *timeouts, struct gang_error *error)
{
    __attribute__((cleanup(gang_blocking_channel_close))) struct gang_blocking_channel channel;
    struct gang_frame answer;
    if (dial(&channel, setup, secret, error) < 0 ||
        ask(&channel, GANG_POD_MESSAGE(list, .pod = getenv(GANG_POD_NAME_VARIABLE)), &answer,
            error) < 0)
        return -1;
    json_auto_t *head = answer.head;
    struct gang_pod_message_artifacts list;
    if (gang_pod_message_decode_artifacts(head, &list, error) < 0)
        return -1;
    size_t i;
    const json_t *artifact;
    json_array_foreach(list.artifacts, i, artifact)
        if (place_artifact(setup, (struct download){&channel, i}, gang_json_text(artifact, "name"),
                           error) < 0)
            return -1;
    set_variables();
    timeouts->lost = list.lost_ms;
    timeouts->failover = list.failover_ms;
    return 0;
}
