#include "engine/child_agent.h"

#include "base/file.h"
#include "base/memory.h"
#include "host/process_tree.h"
#include "host/spawn.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>

pid_t gang_child_start(const json_t *arguments, const char *secret, const char *folder, int output,
                       struct gang_error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return gang_fail_errno(error, "cannot start an agent");
    GANG_AUTO_CLOSE int readable = ends[0];
    int written = gang_file_write_all(ends[1], secret, strlen(secret));
    gang_close_at(&ends[1]);
    if (written < 0)
        return gang_fail_errno(error, "cannot start an agent");

    json_auto_t *words = json_pack("[s]", "gangline");
    json_array_extend(words, (json_t *)arguments);
    /* By this name it is the same build even if the file has been replaced since. */
    return gang_spawn(&(struct gang_spawn){.program = "/proc/self/exe",
                                           .words = words,
                                           .envp = environ,
                                           .fds = {-1, output, STDERR_FILENO, readable},
                                           .death_signal = GANG_SIGNAL_FORCE,
                                           .folder = folder},
                      error);
}

struct gang_label gang_child_reason(int exit_code)
{
    struct gang_label reason = {""};
    if (exit_code > GANG_EXIT_SIGNAL)
        snprintf(reason.text, sizeof reason.text, "it was killed by %s",
                 gang_signal_label(exit_code - GANG_EXIT_SIGNAL).text);
    else if (exit_code)
        snprintf(reason.text, sizeof reason.text, "it exited with code %d", exit_code);
    return reason;
}
