/* The Spark engine for the command line: python/gangline/_engines/spark, in a process of its own.
 */
#include "base/memory.h"
#include "engine/bridge.h"
#include "host/install.h"
#include "host/spawn.h"
#include "spec/settings.h"

#include <sys/socket.h>

extern const struct gang_engine_type gang_spark_engine;

static struct gang_engine *create(struct gang_error *error)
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
    if (gang_spawn(&spawn, error) < 0)
        return NULL;
    return gang_bridge_create(&gang_spark_engine, gang_take_fd(&near), -1);
}

static const struct gang_field settings[] = {
    {"master", gang_setting_text},
    {"remote", gang_setting_text},
    {"conf", gang_setting_pairs},
    {"gpu_resource", gang_setting_text},
    {0},
};

static const struct gang_engine_wording wording = {
    .client = "Spark's driver",
    .command = "spark-submit",
    .ranks_option = "workers= or num_proc=",
};

const struct gang_engine_type gang_spark_engine = {
    .name = "spark",
    .settings = settings,
    .create = create,
    .fit = gang_bridge_fit,
    .slots = &gang_bridge_slots,
    .wording = &wording,
};
