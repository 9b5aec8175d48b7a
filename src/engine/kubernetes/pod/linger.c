#include "engine/kubernetes/pod/linger.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/loop.h"
#include "base/memory.h"
#include "base/text.h"
#include "engine/kubernetes/layout.h"
#include "engine/kubernetes/messages.h"
#include "engine/kubernetes/pod/programs.h"
#include "engine/kubernetes/pod/store.h"
#include "journal/outputs.h"
#include "journal/replay.h"
#include "wire/channel.h"

#include <fcntl.h>
#include <sys/file.h>

enum {
    LOOK_MS = 50,
    LINGER_MS = 10 * 60 * 1000,
    OUTPUTS_LINGER_MS = 7 * 24 * 60 * 60 * 1000,
    PODS_MS = 1000,
    WITNESS_MS = 30 * 1000,
    LATE_POD_MS = 60 * 1000, /* the timeouts.lost that such a pod is told */
};

struct lingering {
    int users;
    bool needs_client, has_outputs, has_succeeded;
    int64_t deadline;
    int64_t witness_deadline; /* or 0, once it has heard the outcome or if there is none */
    int64_t pods_deadline;    /* for the tasks' pods to call, and be told to leave */
    struct gang_timer *look;
};

static void read_run(struct lingering *linger)
{
    struct gang_error ignored;
    GANG_AUTO_RUN struct gang_run *run = gang_run_open(GANG_POD_RUN_FOLDER, &ignored);
    if (!run)
        return;
    gang_run_catch_up(run);
    json_auto_t *digests = gang_outputs_digests(run->outputs);
    linger->has_outputs = json_object_size(digests) > 0;
    const char *state = gang_json_text(run->status, "state");
    linger->has_succeeded = gang_text_is(state, "succeeded");
    /* This pod is being deleted, so its log will not be there for a client that comes later. */
    linger->needs_client = gang_text_is(state, "lost");
}

static void look(void *owner)
{
    struct lingering *linger = owner;
    bool is_awaited = (linger->needs_client && access(GANG_POD_PLAYED, F_OK) < 0) ||
                      gang_now_ms() < GANG_MAX(linger->witness_deadline, linger->pods_deadline);
    if (gang_now_ms() < linger->deadline &&
        (is_awaited || flock(linger->users, LOCK_EX | LOCK_NB) < 0))
        gang_timer_start(linger->look, LOOK_MS);
    else
        gang_loop_stop();
}

static void tell_witness(struct lingering *linger, struct gang_channel *channel)
{
    gang_channel_send(channel, GANG_POD_MESSAGE(outcome, .has_succeeded = linger->has_succeeded),
                      NULL, 0);
    linger->witness_deadline = 0;
}

/* The roles' Jobs last as long as this pod. One of their pods that starts only now must be told to
 * leave, or it would hold its GPUs while it waits for us, and then be replaced. */
static void on_caller(void *owner, struct gang_channel *channel, const struct gang_frame *frame)
{
    static const struct gang_channel_handler staying = {.message = on_caller};
    gang_channel_claim(channel, &staying, owner);
    struct gang_pod_message message;
    struct gang_error ignored;
    gang_pod_message_decode(frame->head, &message, &ignored);
    if (message.type == GANG_POD_LIST)
        gang_channel_send(channel, GANG_POD_MESSAGE(artifacts, .lost_ms = LATE_POD_MS), NULL, 0);
    else if (message.type == GANG_POD_JOIN)
        gang_channel_send(channel, GANG_POD_MESSAGE(leave, ), NULL, 0);
    else if (message.type == GANG_POD_WATCH)
        gang_channel_send(channel, GANG_POD_MESSAGE(pulse, ), NULL, 0);
    else if (message.type == GANG_POD_INQUIRE)
        tell_witness(owner, channel);
}

void gang_pod_linger(const struct gang_key *secret, bool is_thinned)
{
    static const struct gang_channel_handler callers = {.message = on_caller};
    GANG_AUTO_CLOSE int users = gang_pod_open_users();
    if (users < 0 || gang_loop_open() < 0)
        return;
    struct lingering linger = {users, .deadline = gang_now_ms() + LINGER_MS};
    if (gang_pod_has_volume()) {
        linger.pods_deadline = gang_now_ms() + PODS_MS;
    } else {
        read_run(&linger);
        linger.needs_client |= is_thinned || linger.has_outputs;
        linger.witness_deadline = gang_now_ms() + WITNESS_MS;
    }
    if (linger.has_outputs)
        linger.deadline = gang_now_ms() + OUTPUTS_LINGER_MS;
    struct gang_error ignored; /* late pods then time out */
    struct gang_port *port =
        gang_port_open(NULL, GANG_PROVIDER_PORT, secret, &callers, &linger, &ignored);
    linger.look = gang_timer_create(look, &linger);
    gang_timer_start(linger.look, 1);
    gang_loop_run();
    gang_timer_destroy(linger.look);
    gang_port_close(port);
    gang_loop_close();
}
