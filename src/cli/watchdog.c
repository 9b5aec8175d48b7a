#include "cli/watchdog.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/memory.h"
#include "base/units.h"

#include <poll.h>
#include <signal.h>
#include <sys/wait.h>

enum {
    LONGEST_GAP_MS = 250 /* in a longer one we were stopped too, as when a whole job is suspended */
};

void gang_watchdog_check(struct gang_watchdog *watchdog)
{
    siginfo_t child = {0};
    if (!watchdog->coordinator ||
        waitid(P_PID, (id_t)watchdog->coordinator, &child, WSTOPPED | WNOHANG | WNOWAIT) < 0)
        return;
    int64_t now = gang_now_ms();
    int64_t gap = GANG_MIN(now - watchdog->last_look, (int64_t)LONGEST_GAP_MS);
    watchdog->last_look = now;
    watchdog->stopped_ms = child.si_pid ? watchdog->stopped_ms + gap : 0;
    if (watchdog->stopped_ms <= watchdog->timeout_ms)
        return;
    gang_say("the coordinator was stopped by %s for %s (timeouts.lost), and is being ended",
             gang_signal_label(child.si_status).text,
             gang_duration_label(watchdog->timeout_ms).text);
    kill(watchdog->coordinator, SIGKILL);
    watchdog->coordinator = 0;
}

void gang_watchdog_await(struct gang_watchdog *watchdog, int fd)
{
    while (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, LONGEST_GAP_MS / 2) == 0)
        gang_watchdog_check(watchdog);
}

bool gang_watchdog_reap(pid_t child)
{
    int status = 0;
    while (waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status))
        kill(child, SIGCONT);
    return status == 0;
}
