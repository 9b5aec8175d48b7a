/* The coordinator's pod, from the upload to the summary. */
#include "engine/kubernetes/pod/programs.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/units.h"
#include "coordinator/server/cluster_mode.h"
#include "engine/kubernetes/layout.h"
#include "engine/kubernetes/pod/linger.h"
#include "host/spawn.h"
#include "journal/replication_log.h"
#include "journal/summary.h"
#include "spec/serialize.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>

enum {
    LOOK_MS = 10,
    LONGEST_BACKOFF_MS = 10 * 60 * 1000, /* of a Job, before it replaces a pod */
};

int gang_pod_read_secret(struct gang_key *secret, struct gang_error *error)
{
    GANG_AUTO_BUFFER struct gang_buffer text = {0};
    const char *hex = gang_file_peek(&text, GANG_POD_BOOT, GANG_POD_SECRET);
    if (hex && gang_key_parse(secret, hex))
        return 0;
    return gang_fail(error, "the job's secret is not in " GANG_POD_BOOT);
}

/* A container's first process gets only the signals that it handles. */
static void quit(int signal)
{
    _exit(GANG_EXIT_SIGNAL + signal);
}

static json_t *await_plan(int64_t timeout_ms, struct gang_error *error)
{
    struct stat folder;
    while (access(GANG_POD_PLAN, F_OK) < 0) {
        /* The upload touches the folder as it goes. */
        if (stat(".", &folder) < 0 ||
            (gang_wall_time() - (double)folder.st_mtime - 1) * 1000 > (double)timeout_ms) {
            gang_fail(error, "waited %s for the client to upload the job",
                      gang_duration_label(timeout_ms).text);
            return NULL;
        }
        gang_sleep_ms(LOOK_MS);
    }
    json_t *plan = json_load_file(GANG_POD_PLAN, 0, NULL);
    if (!plan)
        gang_fail(error, "the uploaded job is damaged");
    return plan;
}

int gang_pod_coordinate(const struct gang_engine_type *type, int64_t timeout_ms,
                        struct gang_error *error)
{
    signal(SIGTERM, quit);
    gang_spawn_raise_file_limit();
    struct gang_key secret;
    if (chdir(GANG_POD_SCRATCH) < 0)
        return gang_fail_errno(error, "cannot enter " GANG_POD_SCRATCH);
    json_auto_t *plan =
        gang_pod_read_secret(&secret, error) < 0 ? NULL : await_plan(timeout_ms, error);
    if (!plan || gang_replication_log_play_file(GANG_POD_FIRST_REPLICATION_LOG, GANG_POD_RUN_FOLDER,
                                                error) < 0)
        return -1;
    struct gang_job *job = gang_job_deserialize(json_object_get(plan, "job"));
    job->timeouts.pause = LONGEST_BACKOFF_MS;
    const struct gang_cluster_mode mode = {job,
                                           gang_provider_create(type, plan, &secret),
                                           GANG_POD_RUN_FOLDER,
                                           GANG_POD_REPLICATION_LOG,
                                           GANG_POD_PAYLOAD,
                                           .replicates_all = true,
                                           .host = getenv(GANG_POD_NODE_VARIABLE)};
    int result = gang_cluster_mode_run(&mode, error);
    gang_job_destroy(job);
    signal(SIGTERM, SIG_IGN); /* the pod's grace is the client's last chance */
    GANG_AUTO_CLOSE int mark = creat(GANG_POD_OVER, S_IRUSR);
    if (result == 0)
        result =
            gang_summary_write(STDOUT_FILENO, GANG_POD_RUN_FOLDER, GANG_SUMMARY_MOST_BYTES, error);
    gang_pod_linger(&secret, result != 0);
    return result < 0 ? -1 : 0;
}
