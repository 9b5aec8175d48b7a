#include "coordinator/server/cluster_mode.h"

#include "base/json.h"
#include "base/memory.h"
#include "coordinator/server/server.h"
#include "coordinator/server/takeover.h"
#include "journal/replication_log.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>

/* Forks the process that writes the replication log. The server takes that process for its client,
 * so the run ends if it cannot be recorded. */
static pid_t start_recorder(struct gang_server_setup *setup, const struct gang_cluster_mode *mode,
                            off_t offset, struct gang_error *error)
{
    int ends[2];
    const char *path = mode->replication_log;
    int flags = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | (mode->syncs_log ? O_DSYNC : 0);
    GANG_AUTO_CLOSE int replication_log = open(path, flags, 0600);
    pid_t pid = -1;
    if (replication_log >= 0 && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0)
        pid = fork();
    if (pid < 0)
        return gang_fail_errno(error, "cannot record the run to %s", path);
    close(ends[pid == 0]);
    if (pid > 0) {
        setup->client = ends[1];
        return pid;
    }
    close(setup->record->journal);
    close(STDOUT_FILENO);
    int result =
        gang_replication_log_record(replication_log, setup->record->folder, offset, ends[0], error);
    if (result < 0)
        gang_say("%s", error->text);
    _exit(result < 0 ? GANG_EXIT_ERROR : 0);
}

static int record_host(const struct gang_cluster_mode *mode, struct gang_record *record,
                       struct gang_error *error)
{
    if (!mode->host)
        return 0;
    json_auto_t *event =
        json_pack("{ss so}", "event", "coordinator", "host", gang_json_string(mode->host));
    return gang_record_event(record, event, error);
}

/* If it starts the server, that takes over the engine, and *engine becomes NULL. */
static int coordinate(const struct gang_cluster_mode *mode, struct gang_engine **engine,
                      struct gang_record *record, struct gang_error *error)
{
    GANG_AUTO_RUN struct gang_run *run = gang_run_open(mode->folder, error);
    if (!run)
        return -1;
    off_t offset = record->size;
    GANG_AUTO_PAST struct gang_past past;
    gang_takeover(mode->job, run, &past);
    if (run->over)
        return 0;
    if (record_host(mode, record, error) < 0)
        return -1;

    GANG_AUTO_CLOSE int payload = mode->payload ? open(mode->payload, O_RDONLY | O_CLOEXEC) : -1;
    struct gang_server_setup setup = {
        mode->job,
        *engine,
        record,
        payload,
        .past = &past,
        .secret = mode->secret,
        .why_client_goes = "its record could not be written, as when the disk is full"};
    pid_t recorder = start_recorder(&setup, mode, offset, error);
    if (recorder < 0)
        return -1;
    gang_set_text(&record->id, gang_json_text(run->status, "id"));
    *engine = NULL;
    int result = gang_server_run(&setup, error);
    gang_close_at(&record->journal);
    waitpid(recorder, NULL, 0);
    return result;
}

int gang_cluster_mode_run(const struct gang_cluster_mode *mode, struct gang_error *error)
{
    GANG_AUTO_ENGINE struct gang_engine *engine = mode->engine;
    struct gang_record *record = gang_record_reopen(mode->folder, error);
    if (!record)
        return -1;
    int result = coordinate(mode, &engine, record, error);
    gang_record_destroy(record);
    return result;
}
