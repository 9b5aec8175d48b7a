/* Measuring the network between probes. The bytes are zeroes, and go unencrypted as the
 * collectives' do, behind a token that only the job's tasks can make. */
#include "doctor/cluster_check/cluster_check.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/socket.h"
#include "base/text.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sodium.h>
#include <string.h>
#include <sys/wait.h>

enum {
    SEND_MS = 1000,
    TOKEN_MS = 2000,
    RETRY_MS = 50,
    TIMEOUT_MS = 30000,
    BLOCK = 256 << 10,
};

static bool await(int fd, short events, int64_t deadline)
{
    int64_t left = deadline - gang_now_ms();
    return left > 0 && poll(&(struct pollfd){fd, events}, 1, (int)left) > 0;
}

static struct gang_key token_for(const struct gang_agent_channel *link, const char *endpoint)
{
    return gang_key_derive(&link->key, endpoint, strlen(endpoint));
}

/* If it fails, the other end says so. */
static void flood(const struct gang_agent_channel *link, const char *endpoint, const char *block)
{
    const struct gang_key token = token_for(link, endpoint);
    struct gang_error ignored;
    for (int64_t deadline = gang_now_ms() + TIMEOUT_MS; gang_now_ms() < deadline;
         gang_sleep_ms(RETRY_MS)) {
        GANG_AUTO_CLOSE int fd = gang_socket_dial(endpoint, &ignored);
        if (fd < 0 || !await(fd, POLLOUT, deadline) || write(fd, &token, sizeof token) < 0)
            continue;
        for (int64_t end = gang_now_ms() + SEND_MS; await(fd, POLLOUT, end);)
            if (write(fd, block, BLOCK) < 0 && errno != EAGAIN)
                break;
        return;
    }
}

static int admit(int listener, const struct gang_key *token, int64_t deadline)
{
    while (await(listener, POLLIN, deadline)) {
        GANG_AUTO_CLOSE int fd = gang_socket_accept(listener);
        struct gang_key given;
        if (fd >= 0 && await(fd, POLLIN, gang_now_ms() + TOKEN_MS) &&
            read(fd, &given, sizeof given) == sizeof given &&
            sodium_memcmp(&given, token, sizeof given) == 0)
            return gang_take_fd(&fd);
    }
    return -1;
}

static int measure(int listener, const struct gang_key *token, char *block, json_t *report)
{
    int64_t deadline = gang_now_ms() + TIMEOUT_MS;
    GANG_AUTO_CLOSE int fd = admit(listener, token, deadline);
    struct tcp_info facts;
    if (fd < 0 || getsockopt(fd, IPPROTO_TCP, TCP_INFO, &facts, &(socklen_t){sizeof facts}) < 0)
        return -1;
    int64_t began = gang_clock_ns(CLOCK_MONOTONIC), bytes = 0;
    for (ssize_t got; await(fd, POLLIN, deadline) && (got = read(fd, block, BLOCK)) > 0;)
        bytes += got;
    double seconds = (double)(gang_clock_ns(CLOCK_MONOTONIC) - began) / 1e9;
    return json_object_update_new(report, json_pack("{sI sf}", "bytes_per_second",
                                                    (json_int_t)((double)bytes / seconds),
                                                    "round_trip_seconds", facts.tcpi_rtt / 1e6));
}

static bool is_on_one_host(const char *endpoint, const char *other)
{
    const char *colon = strrchr(endpoint, ':');
    return !colon || strncmp(endpoint, other, (size_t)(colon - endpoint + 1)) == 0;
}

int gang_cluster_check_bandwidth(const struct gang_agent_channel *link, int port,
                                 const json_t *endpoints, json_t *report, struct gang_error *error)
{
    const struct gang_label own = gang_endpoint(link->address.text, port);
    size_t count = json_array_size(endpoints), place = 0;
    while (place < count && !gang_text_is(gang_json_text_at(endpoints, place), own.text))
        place++;
    if (place == count)
        return gang_fail(error, "%s is not one of the probes", own.text);
    const char *before = gang_json_text_at(endpoints, (place + count - 1) % count);
    const char *next = gang_json_text_at(endpoints, (place + 1) % count);
    GANG_AUTO_FREE char *block = gang_allocate(BLOCK, 1);
    GANG_AUTO_CLOSE int listener = gang_socket_listen(link->address.text, &port, error);
    if (listener < 0)
        return -1;

    pid_t sender = is_on_one_host(own.text, next) ? -1 : fork();
    if (sender == 0) {
        flood(link, next, block);
        _exit(0);
    }
    int result = 0;
    if (!is_on_one_host(own.text, before)) {
        const struct gang_key token = token_for(link, own.text);
        json_object_set_new(report, "from", json_string(before));
        if (measure(listener, &token, block, report) < 0)
            result = gang_fail(error, "waited %s at %s for data from %s",
                               gang_duration_label(TIMEOUT_MS).text, own.text, before);
    }
    if (sender > 0)
        waitpid(sender, NULL, 0);
    return result;
}
