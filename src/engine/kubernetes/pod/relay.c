/* A client's way to the replication log and the provider in the coordinator's pod, on standard
 * input and output.
 */
#include "engine/kubernetes/pod/programs.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/socket.h"
#include "engine/kubernetes/layout.h"
#include "engine/kubernetes/messages.h"
#include "engine/kubernetes/pod/store.h"
#include "journal/folder.h"
#include "journal/outputs.h"
#include "remote/json_stream.h"
#include "wire/blocking_channel.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/stat.h>

enum {
    STEP = 256 << 10,
    LOOK_MS = 20,
    PROVIDER_MS = 5000,
    RECOVERY_MS = 10 * 1000,
    PULSE_MS = 5000,         /* so that no proxy takes the stream for idle */
    SILENCE_MS = 120 * 1000, /* the client has a pulse too */
};

static int say(json_t *message, const void *bytes, size_t size)
{
    return gang_json_stream_write(STDOUT_FILENO, message, bytes, size);
}

struct relay {
    int replication_log;
    int64_t offset;
    struct gang_blocking_channel provider;
    struct gang_key secret;
    struct gang_buffer orders;
    int64_t last_said, last_heard;
    bool is_in_reader; /* so there is no provider, and the log will not grow */
    bool has_ended;    /* the client was told "over" or "caught_up" */
};

static void visit_provider(struct relay *relay)
{
    struct gang_error ignored; /* it is not open yet, or no more */
    int result = 1, timeout_ms = 0;
    if (relay->provider.fd < 0 &&
        gang_blocking_channel_open(&relay->provider,
                                   gang_endpoint(GANG_LOOPBACK, GANG_PROVIDER_PORT).text,
                                   &relay->secret, PROVIDER_MS, &ignored) == 0 &&
        gang_blocking_channel_send(&relay->provider, GANG_POD_MESSAGE(watch, ), NULL, 0,
                                   PROVIDER_MS, &ignored) == 0)
        timeout_ms = PROVIDER_MS; /* for its answer, which a client that does not wait needs too */
    for (struct gang_frame message;
         relay->provider.fd >= 0 && (result = gang_blocking_channel_receive(
                                         &relay->provider, &message, timeout_ms, &ignored)) > 0;
         timeout_ms = 0)
        say(message.head, NULL, 0);
    if (result < 0)
        gang_blocking_channel_close(&relay->provider);
}

/* Returns whether there was any. */
static bool send_replication_log(struct relay *relay)
{
    static char bytes[STEP];
    if (relay->replication_log < 0)
        relay->replication_log = open(GANG_POD_REPLICATION_LOG, O_RDONLY | O_CLOEXEC);
    ssize_t size = pread(relay->replication_log, bytes, sizeof bytes, relay->offset);
    if (size <= 0)
        return false;
    relay->offset += size;
    relay->last_heard = gang_now_ms(); /* a client that is reading has no time for a pulse */
    return say(GANG_POD_MESSAGE(tape, ), bytes, (size_t)size) == 0;
}

/* Content that cannot be read comes out short, which the client sees by the digest. */
static void send_output(struct relay *relay, const char *digest)
{
    static char bytes[STEP];
    GANG_AUTO_FREE char *path = gang_output_path(".", digest);
    GANG_AUTO_CLOSE int fd = gang_output_is_digest(digest) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    for (ssize_t size; fd >= 0 && (size = read(fd, bytes, sizeof bytes)) > 0;)
        if (say(GANG_POD_MESSAGE(content, ), bytes, (size_t)size) < 0)
            return;
    say(GANG_POD_MESSAGE(content, ), NULL, 0);
    relay->last_heard = gang_now_ms();
}

/* Returns false when the client has gone. What is for the provider waits until that is open. */
static bool take_orders(struct relay *relay, int timeout_ms)
{
    struct gang_error ignored;
    if (poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, timeout_ms) > 0) {
        if (gang_buffer_read(&relay->orders, STDIN_FILENO, STEP) <= 0)
            return false;
        relay->last_heard = gang_now_ms();
    }
    for (const char *line; (relay->provider.fd >= 0 || relay->has_ended) &&
                           (line = gang_buffer_take_line(&relay->orders, NULL));) {
        json_auto_t *order = json_loads(line, 0, NULL);
        struct gang_pod_message message;
        gang_pod_message_decode(order, &message, &ignored);
        if (message.type == GANG_POD_BYE) {
            GANG_AUTO_CLOSE int mark = message.bye.has_all ? creat(GANG_POD_PLAYED, S_IRUSR) : -1;
            return false;
        }
        if (message.type == GANG_POD_WANT)
            send_output(relay, message.want.digest);
        else if (json_object_size(order) && relay->provider.fd >= 0)
            gang_blocking_channel_send(&relay->provider, json_incref(order), NULL, 0, PROVIDER_MS,
                                       &ignored);
    }
    return gang_now_ms() - relay->last_heard < SILENCE_MS;
}

static int64_t size_of_log(void)
{
    struct stat facts;
    return stat(GANG_POD_REPLICATION_LOG, &facts) < 0 ? 0 : facts.st_size;
}

/* Sends more of the log, and returns true; or else tells the client, if it has all that it will
 * get. `enough` is the offset at which a client that does not wait has caught up. */
static bool send_next(struct relay *relay, int64_t enough)
{
    /* This comes before reading, so that nothing is missed. */
    bool is_whole = relay->is_in_reader || access(GANG_POD_OVER, F_OK) == 0;
    if ((is_whole || relay->offset < enough) && send_replication_log(relay))
        return true;
    relay->has_ended = is_whole || enough != INT64_MAX;
    if (is_whole)
        say(GANG_POD_MESSAGE(over, ), NULL, 0);
    else if (relay->has_ended)
        say(GANG_POD_MESSAGE(caught_up, ), NULL, 0);
    return false;
}

/* A new coordinator cuts off the record that its predecessor did not finish, so until it has done
 * that, the log is not to be read. */
static int await_recovery(struct gang_error *error)
{
    for (int64_t deadline = gang_now_ms() + RECOVERY_MS;
         size_of_log() > 0 && access(GANG_POD_RUN_FOLDER "/" GANG_OUTPUTS_FOLDER, F_OK) < 0;
         gang_sleep_ms(LOOK_MS))
        if (gang_now_ms() > deadline)
            return gang_fail(error, "its new coordinator is still taking over");
    return 0;
}

int gang_pod_relay(int64_t offset, bool waits, bool is_in_reader, struct gang_error *error)
{
    struct relay relay = {-1, offset, .provider.fd = -1, .last_heard = gang_now_ms(),
                          .is_in_reader = is_in_reader};
    if (gang_pod_enter_store(error) < 0)
        return -1;
    GANG_AUTO_CLOSE int users = gang_pod_open_users();
    flock(users, LOCK_SH);
    if (gang_pod_read_secret(&relay.secret, error) < 0 ||
        (!is_in_reader && await_recovery(error) < 0))
        return -1;
    int64_t enough = waits ? INT64_MAX : size_of_log();
    bool has_job = access(GANG_POD_PLAN, F_OK) == 0 || size_of_log() > 0;
    say(GANG_POD_MESSAGE(hello, .has_job = has_job), NULL, 0);
    for (bool is_behind = true; take_orders(&relay, is_behind ? 0 : LOOK_MS);) {
        if (!is_in_reader)
            visit_provider(&relay);
        is_behind = !relay.has_ended && send_next(&relay, enough);
        if (gang_now_ms() - relay.last_said > PULSE_MS &&
            say(GANG_POD_MESSAGE(pulse, ), NULL, 0) == 0)
            relay.last_said = gang_now_ms();
    }
    gang_blocking_channel_close(&relay.provider);
    gang_buffer_free(&relay.orders);
    gang_close_at(&relay.replication_log);
    return 0;
}
