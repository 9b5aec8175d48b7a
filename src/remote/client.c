#include "remote/client.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"
#include "host/install.h"
#include "host/spawn.h"
#include "host/tool.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>

#define JAR "gangline-yarn.jar"
#define QUICK_START "-XX:TieredStopAtLevel=1"

enum {
    READ_SIZE = 256 << 10,
    START_MS = 60 * 1000,
    /* It sends a sign of life every few seconds, so this is for a JVM that has hung. */
    SILENCE_MS = 10 * 60 * 1000,
};

static char *find_hadoop(struct gang_error *error)
{
    const char *home = getenv("HADOOP_HOME"), *path = getenv("PATH");
    GANG_AUTO_FREE char *folders =
        gang_format("%s:%s/bin", path ? path : "/usr/bin", home ? home : "/usr");
    char *program = gang_spawn_find("hadoop", folders, error);
    if (!program)
        gang_fail(error, "YARN needs Hadoop's client, and there is no `hadoop` on the PATH or "
                         "under HADOOP_HOME");
    return program;
}

/* The site's own launcher knows its Java, its class path and its options. */
static int spawn_java(int socket, int log, struct gang_error *error)
{
    GANG_AUTO_FREE char *jar = gang_install_find(JAR);
    if (!jar)
        return gang_fail(error, "this Gangline was built without Maven, so it lacks " JAR
                                "; install Maven and a JDK, and then Gangline again");
    GANG_AUTO_FREE char *hadoop = find_hadoop(error);
    if (!hadoop)
        return -1;
    GANG_AUTO_FREE char *options =
        gang_format("HADOOP_CLIENT_OPTS=" QUICK_START " %s", getenv("HADOOP_CLIENT_OPTS") ?: "");
    json_auto_t *words =
        json_pack("[soosos]", "env", gang_json_string(options), gang_json_string(hadoop), "jar",
                  gang_json_string(jar), "gangline.yarn.Entry");
    const struct gang_spawn spawn = {"/usr/bin/env", words, environ, {socket, socket, log, -1}};
    return gang_spawn(&spawn, error) < 0 ? -1 : 0;
}

/* Returns 1 if `other` is readable. */
static int read_more(struct gang_client *client, int other, int timeout_ms,
                     struct gang_error *error)
{
    struct pollfd fds[] = {{client->fd, POLLIN}, {other, POLLIN}};
    int ready = poll(fds, GANG_COUNT(fds), timeout_ms);
    if (ready == 0)
        return gang_fail(error, "waited %s for the cluster's client",
                         gang_duration_label(timeout_ms).text);
    if (ready < 0 || fds[1].revents)
        return ready > 0;
    return gang_buffer_read(&client->in, client->fd, READ_SIZE) > 0
               ? 0
               : gang_fail(error, "the cluster's client has ended");
}

static int spawn_own(int socket, int log, struct gang_error *error)
{
    json_auto_t *words = json_pack("[sss]", "gangline", "kubernetes", "client");
    const struct gang_spawn spawn = {"/proc/self/exe", words, environ, {socket, socket, log, -1}};
    return gang_spawn(&spawn, error) < 0 ? -1 : 0;
}

int gang_client_start(struct gang_client *client, const char *engine, struct gang_error *error)
{
    int ends[2];
    *client = (struct gang_client){.fd = -1};
    const char *log_path = getenv("GANGLINE_YARN_LOG");
    GANG_AUTO_CLOSE int log = log_path
                                  ? open(log_path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600)
                                  : memfd_create("log", MFD_CLOEXEC);
    if (log < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return gang_fail_errno(error, "cannot start the cluster's client with its log");
    client->fd = ends[0];
    int result = (gang_text_is(engine, "kubernetes") ? spawn_own : spawn_java)(ends[1], log, error);
    close(ends[1]);
    /* A launcher may print what it likes before the JVM starts. */
    while (result == 0 && !strstr(gang_buffer_text(&client->in), "{\"type\":\"hello\"}\n")) {
        if ((result = read_more(client, -1, START_MS, error)) == 0)
            continue;
        GANG_AUTO_FREE char *said = gang_tool_last_words(log);
        gang_fail(error, "%s: %s", error->text, said);
    }
    gang_buffer_clear(&client->in);
    if (result < 0)
        gang_client_close(client);
    return result;
}

void gang_client_close(struct gang_client *client)
{
    gang_close_at(&client->fd);
    gang_buffer_free(&client->in);
}

int gang_client_write(int fd, json_t *message, const void *bytes, size_t size)
{
    GANG_AUTO_BUFFER struct gang_buffer line = {0};
    if (bytes)
        json_object_set_new(message, "size", json_integer((json_int_t)size));
    gang_json_append(&line, message);
    gang_buffer_append(&line, "\n", 1);
    json_decref(message);
    return gang_file_write_all(fd, line.data, line.size) < 0 ? -1
                                                             : gang_file_write_all(fd, bytes, size);
}

void gang_client_send(const struct gang_client *client, json_t *message)
{
    gang_client_write(client->fd, message, NULL, 0); /* if it has gone, receiving tells */
}

static json_t *receive_any(struct gang_client *client, int other, struct gang_error *error)
{
    int timeout_ms = client->timeout_ms ? client->timeout_ms : SILENCE_MS;
    const char *line;
    while (!(line = gang_buffer_take_line(&client->in, NULL))) {
        int result = read_more(client, other, timeout_ms, error);
        if (result != 0)
            return result < 0 ? NULL : json_pack("{ss}", "type", "other");
    }
    json_auto_t *message = json_loads(line, 0, NULL);
    while (client->in.size < (size_t)gang_json_integer(message, "size"))
        if (read_more(client, -1, timeout_ms, error) < 0)
            return NULL;
    return message ? json_incref(message)
                   : json_object(); /* the JVM may have warned of something */
}

json_t *gang_client_receive(struct gang_client *client, int other, struct gang_error *error)
{
    for (;;) {
        json_auto_t *message = receive_any(client, other, error);
        if (gang_json_is(message, "refused"))
            gang_fail(error, "%s", gang_json_text(message, "reason"));
        if (!message || gang_json_is(message, "refused"))
            return NULL;
        if (gang_json_is(message, "note"))
            gang_say("%s", gang_json_text(message, "text"));
        else if (json_object_size(message))
            return json_incref(message);
    }
}

json_t *gang_client_ask(struct gang_client *client, json_t *message, struct gang_error *error)
{
    gang_client_send(client, message);
    return gang_client_receive(client, -1, error);
}
