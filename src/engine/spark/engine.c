/* The Spark engine for the command line: python/gangline/_engines/spark, in a process of its own.
 */
#include "engine/engine.h"

#include "base/memory.h"
#include "host/install.h"
#include "host/spawn.h"

#include <sys/socket.h>

struct gang_engine *gang_spark_engine_create(struct gang_error *error)
{
    GANG_AUTO_FREE char *python = gang_install_python(error);
    if (!python) {
        gang_fail(error, "the Spark engine needs Python with Gangline and PySpark: %s",
                  error->text);
        return NULL;
    }
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        gang_fail_errno(error, "cannot start the Spark engine");
        return NULL;
    }
    GANG_AUTO_CLOSE int near = ends[0];
    GANG_AUTO_CLOSE int far = ends[1];
    /* It ends when the socket closes, so it outlives a client that detaches. */
    json_auto_t *words =
        json_pack("[sss]", python, "-c", GANG_PYTHON_RUNNING("gangline._engines.spark.main"));
    const struct gang_spawn spawn = {python, words, environ, {-1, -1, STDERR_FILENO, far}};
    return gang_spawn(&spawn, error) < 0 ? NULL
                                         : gang_bridge_engine_create(gang_take_fd(&near), -1);
}
