#include "coordinator/server/cluster_mode.h"

#include "base/json.h"
#include "base/memory.h"
#include "coordinator/server/server.h"
#include "coordinator/server/takeover.h"
#include "journal/replication_log.h"
#include "spec/sweep.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>

/* It stands where a client would, so the run ends if it cannot be recorded. */
static pid_t start_recorder(struct gang_server_setup *setup, const char *path, off_t offset,
                            struct gang_error *error)
{
    int ends[2];
    GANG_AUTO_CLOSE int replication_log = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    pid_t pid = replication_log < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0
                    ? -1
                    : fork();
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

int gang_cluster_mode_run(const struct gang_cluster_mode *mode, struct gang_error *error)
{
    GANG_AUTO_CLOSE int payload = mode->payload ? open(mode->payload, O_RDONLY | O_CLOEXEC) : -1;
    struct gang_record *record = gang_record_reopen(mode->folder, error);
    struct gang_run *run = record ? gang_run_open(mode->folder, error) : NULL;
    off_t offset = run && !mode->replicates_all ? record->size : 0;
    struct gang_past past;
    struct gang_server_setup setup = {mode->job, mode->engine, record, payload, .past = &past};
    int result = run ? gang_takeover(mode->job, run, record, &past, error) : -1;
    json_auto_t *place =
        json_pack("{ss so}", "event", "coordinator", "host", gang_json_string(mode->host));
    if (result == 0 && mode->host)
        result = gang_record_event(record, place, error);
    pid_t recorder = result < 0 || run->over
                         ? result
                         : start_recorder(&setup, mode->replication_log, offset, error);
    if (recorder > 0) {
        if (mode->job->sweep)
            gang_sweep_compact(mode->job->sweep);
        gang_set_text(&record->id, gang_json_text(run->status, "id"));
        result = gang_server_run(&setup, error);
        gang_close_at(&record->journal);
        waitpid(recorder, NULL, 0);
    } else {
        gang_engine_destroy(mode->engine);
    }
    gang_run_close(run);
    gang_record_destroy(record);
    return recorder < 0 ? -1 : result;
}
