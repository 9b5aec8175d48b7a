#include "cli/background.h"

#include "base/memory.h"
#include "cli/command.h"
#include "cli/watchdog.h"
#include "journal/mirror.h"
#include "journal/replication_log.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <sodium.h>
#include <sys/socket.h>
#include <sys/wait.h>

/* Closes what the caller left open, so that no task, and no detached run, keeps its pipes alive. */
static void close_inherited(const int *kept, size_t kept_count)
{
    randombytes_close(); /* without getrandom, libsodium holds /dev/urandom; it will reopen it */
    GANG_AUTO_FREE struct dirent **entries = NULL;
    for (int count = scandir("/proc/self/fd", &entries, NULL, NULL); count-- > 0;) {
        int fd = (int)strtol(entries[count]->d_name, NULL, 10);
        bool keep = fd <= STDERR_FILENO;
        for (size_t i = 0; i < kept_count; i++)
            keep = keep || fd == kept[i];
        if (!keep)
            close(fd);
        else if (fd > STDERR_FILENO)
            fcntl(fd, F_SETFD, FD_CLOEXEC);
        free(entries[count]);
    }
}

static void part_from_client(const int *kept, size_t kept_count)
{
    setsid(); /* out of reach of the terminal's signals */
    close_inherited(kept, kept_count);
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (null >= 0) {
        dup2(null, STDIN_FILENO);
        dup2(null, STDOUT_FILENO);
        close(null);
    }
}

__attribute__((noreturn)) static void become_coordinator(const struct gang_server_setup *setup)
{
    const int kept[] = {setup->client, setup->payload, setup->record->journal, setup->engine->fd};
    part_from_client(kept, GANG_COUNT(kept));
    struct gang_error error;
    int result = gang_server_run(setup, &error);
    if (result < 0)
        gang_say("%s", error.text);
    _exit(result < 0 ? GANG_EXIT_ERROR : 0);
}

pid_t gang_background_coordinate(struct gang_server_setup *setup, int *line,
                                 struct gang_error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return gang_fail_errno(error, "cannot start the coordinator");
    *line = ends[0];
    setup->client = ends[1];
    pid_t pid = fork();
    if (pid == 0)
        become_coordinator(setup);
    gang_close_at(&setup->client);
    gang_close_at(&setup->record->journal); /* the lock is now the coordinator's alone */
    if (pid < 0)
        return gang_fail_errno(error, "cannot start the coordinator");

    char ready;
    gang_watchdog_await(&(struct gang_watchdog){pid, setup->job->timeouts.lost}, *line);
    if (read(*line, &ready, 1) == 1)
        return pid;
    waitpid(pid, NULL, 0);
    return gang_fail(error, "the coordinator did not start");
}

int gang_background_mirror(const struct gang_server_setup *setup, struct gang_error *error)
{
    GANG_AUTO_CLOSE int claim = gang_mirror_claim(setup->record, error);
    pid_t pid = claim < 0 ? -1 : fork();
    if (pid != 0)
        return pid < 0 ? gang_fail_errno(error, "cannot start copying the run to %s",
                                         setup->record->object_store)
                       : 0;
    part_from_client(&claim, 1);
    signal(SIGTERM, SIG_IGN); /* it ends with the run, which has its grace first */
    if (setup->detached)
        dup2(STDOUT_FILENO, STDERR_FILENO);
    gang_mirror_run(setup->record, claim);
    _exit(0);
}

pid_t gang_background_replication_log(const struct gang_record *record, int replication_log,
                                      struct gang_error *error)
{
    pid_t pid = fork();
    if (pid != 0)
        return pid < 0 ? gang_fail_errno(error, "cannot start recording the run") : pid;
    part_from_client(&replication_log, 1);
    signal(SIGTERM, SIG_IGN); /* likewise */
    _exit(gang_cli_exit_status(
        gang_replication_log_record(replication_log, record->folder, 0, -1, error), error));
}
