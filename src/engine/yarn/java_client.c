#include "engine/yarn/java_client.h"

#include "base/json.h"
#include "base/memory.h"
#include "host/install.h"
#include "host/spawn.h"
#include "host/tool.h"
#include "remote/json_stream.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>

#define JAR "gangline-yarn.jar"
#define QUICK_START "-XX:TieredStopAtLevel=1"

enum {
    START_MS = 60 * 1000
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

static int open_log(void)
{
    const char *path = getenv("GANGLINE_YARN_LOG");
    if (path)
        return open(path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    return memfd_create("log", MFD_CLOEXEC);
}

int gang_java_client_start(struct gang_error *error)
{
    int ends[2];
    GANG_AUTO_CLOSE int log = open_log();
    if (log < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return gang_fail_errno(error, "cannot start the cluster's client with its log");
    GANG_AUTO_JSON_STREAM struct gang_json_stream client = {ends[0], .timeout_ms = START_MS};
    int result = spawn_java(ends[1], log, error);
    close(ends[1]);
    if (result < 0)
        return -1;

    /* A site's launcher may print what it likes before the JVM starts. */
    while (!strstr(gang_buffer_text(&client.in), "{\"type\":\"hello\"}\n")) {
        if (gang_json_stream_fill(&client, -1, error) < 0) {
            GANG_AUTO_FREE char *said = gang_tool_last_words(log);
            return gang_fail(error, "%s: %s", error->text, said);
        }
    }
    return gang_take_fd(&client.fd);
}
