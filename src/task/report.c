#include "task/report.h"

#include "base/file.h"
#include "base/memory.h"
#include "task/agent_channel.h"

#include <pthread.h>
#include <string.h>

enum {
    MOST_METRIC_BYTES = 64 << 10,
    FETCH_WINDOW = 4 * GANG_CHUNK,
    LEAST_TIMEOUT_MS = 60000
};

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static struct gang_agent_channel shared = {.channel.fd = -1};

/* A child of fork gets a channel of its own, if it wants one. */
static void forget_in_child(void)
{
    pthread_mutex_init(&turn, NULL);
    gang_close_at(&shared.channel.fd);
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}

static int take_turn(struct gang_error *error)
{
    pthread_mutex_lock(&turn);
    return shared.channel.fd < 0 ? gang_agent_channel_open(&shared, error) : 0;
}

static int end_turn(int result)
{
    if (result < 0)
        gang_agent_channel_close(&shared);
    pthread_mutex_unlock(&turn);
    return result;
}

static json_t *parse_values(const char *values, struct gang_error *error)
{
    json_error_t problem;
    json_t *object = json_loads(values, 0, &problem);
    if (!object)
        gang_fail_as(error, GANG_ERROR_ARGUMENT, "cannot log that: %s", problem.text);
    return object;
}

/* Takes over `head`. */
static int send_alone(json_t *head, struct gang_error *error)
{
    if (take_turn(error) < 0) {
        json_decref(head);
        return end_turn(-1);
    }
    return end_turn(gang_agent_channel_send(&shared, head, NULL, 0, error));
}

int gang_task_log(const char *values, struct gang_error *error)
{
    if (strlen(values) > MOST_METRIC_BYTES)
        return gang_fail_as(error, GANG_ERROR_ARGUMENT, "one call logs at most %s of metrics",
                            gang_size_label(MOST_METRIC_BYTES).text);
    json_auto_t *object = parse_values(values, error);
    if (!object)
        return -1;
    return send_alone(GANG_MESSAGE(metrics, .values = object), error);
}

int gang_task_conclude(const char *values, struct gang_error *error)
{
    json_auto_t *object = parse_values(values, error);
    if (!object)
        return -1;
    return send_alone(GANG_MESSAGE(outcome, .values = object), error);
}

int gang_task_stand(const char *fields, struct gang_error *error)
{
    json_auto_t *object = parse_values(fields, error);
    if (!object)
        return -1;
    json_t *message = GANG_MESSAGE(standing, );
    json_object_update(message, object);
    return send_alone(message, error);
}

static int store_chunk(int fd, size_t size, struct gang_error *error)
{
    int64_t timeout = GANG_MAX(shared.stall_ms, LEAST_TIMEOUT_MS);
    struct gang_frame chunk;
    struct gang_message message;
    int result = gang_agent_channel_receive(&shared, &chunk, &message, timeout, error);
    json_decref(chunk.head);
    if (result == 0)
        return gang_fail_as(error, GANG_ERROR_TIMEOUT, "waited %s for the function and its data",
                            gang_duration_label(timeout).text);
    if (result < 0)
        return -1;
    if (message.type != GANG_MESSAGE_PAYLOAD || chunk.size != size)
        return gang_fail(error, "the coordinator cannot read the function and its data");
    if (gang_file_write_all(fd, chunk.data, size) < 0)
        return gang_fail_errno(error, "cannot store the function and its data");
    return 0;
}

static int fetch(int fd, size_t offset, size_t end, struct gang_error *error)
{
    for (size_t asked = offset; offset < end; offset += GANG_CHUNK) {
        for (; asked < GANG_MIN(end, offset + FETCH_WINDOW); asked += GANG_CHUNK) {
            json_t *request =
                GANG_MESSAGE(fetch, .offset = (int64_t)asked, .size = (int64_t)(end - asked));
            if (gang_agent_channel_send(&shared, request, NULL, 0, error) < 0)
                return -1;
        }
        if (store_chunk(fd, GANG_MIN(end - offset, (size_t)GANG_CHUNK), error) < 0)
            return -1;
    }
    return 0;
}

int gang_task_fetch(int fd, size_t offset, size_t size, struct gang_error *error)
{
    return end_turn(take_turn(error) < 0 ? -1 : fetch(fd, offset, offset + size, error));
}

int gang_task_return(const void *bytes, size_t size, struct gang_error *error)
{
    int result = take_turn(error);
    for (size_t done = 0; result == 0 && done < size; done += GANG_CHUNK)
        result = gang_agent_channel_send(&shared, GANG_MESSAGE(result), (const char *)bytes + done,
                                         GANG_MIN(size - done, (size_t)GANG_CHUNK), error);
    return end_turn(result);
}

void gang_task_hang_up(void)
{
    pthread_mutex_lock(&turn);
    end_turn(-1);
}
