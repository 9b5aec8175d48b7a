/* The guard: the outer of a slot's two subreapers. It only waits. */
#include "agent/agent.h"

#include "host/process_tree.h"
#include "host/spawn.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* An order to end at once may have come because the agent's connection closed as it died. How it
 * died is the better thing to report, so that gets a moment to become known. */
static const struct timespec last_look = {.tv_nsec = 50000000};

enum {
    SPARE_SECONDS = 2,        /* beyond its task's grace, for an agent to end */
    SAVING_SECONDS = 10 * 60, /* in place of those, if it may have outputs to store */
};

static int await_agent(const struct gang_agent_setup *setup, pid_t agent, const sigset_t *signals)
{
    int spare = setup->has_own_folder ? SAVING_SECONDS : SPARE_SECONDS;
    const struct timespec grace = {.tv_sec = setup->grace_ms / 1000 + spare};
    for (int order = 0;;) {
        const struct timespec *timeout = order == GANG_SIGNAL_FORCE ? &last_look : &grace;
        int signal = sigtimedwait(signals, NULL, order ? timeout : NULL);
        bool timed_out = signal < 0 && errno == EAGAIN;
        int status;
        if (waitpid(agent, &status, WNOHANG) == agent)
            return gang_exit_code(status);
        if (timed_out)
            return GANG_EXIT_SIGNAL + order;
        if (signal < 0 || signal == SIGCHLD || order == GANG_SIGNAL_FORCE)
            continue;
        order = signal;
        if (order != GANG_SIGNAL_FORCE)
            kill(agent, order);
    }
}

int gang_guard_run(const struct gang_agent_setup *setup)
{
    prctl(PR_SET_NAME, "gang-guard"); /* so that `killall gangline` leaves it to clean up */
    gang_tree_adopt_orphans();
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGHUP);
    sigaddset(&signals, GANG_SIGNAL_FORCE);
    sigprocmask(SIG_BLOCK, &signals, NULL);

    if (setup->parent > 0 &&
        (prctl(PR_SET_PDEATHSIG, GANG_SIGNAL_FORCE) < 0 || getppid() != setup->parent))
        return GANG_EXIT_ERROR;

    pid_t guard = getpid();
    pid_t agent = fork();
    if (agent == 0) {
        /* The signal stays blocked until the agent has a handler for it. */
        prctl(PR_SET_PDEATHSIG, GANG_SIGNAL_FORCE);
        prctl(PR_SET_NAME, "gangline");
        setpgid(0, 0); /* so that an engine which kills the guard's group leaves one to clean up */
        return getppid() == guard ? gang_agent_run(setup, guard) : GANG_EXIT_ERROR;
    }
    if (agent < 0) {
        struct gang_error error;
        gang_fail_errno(&error, "cannot start the agent");
        gang_say("%s", error.text);
        return GANG_EXIT_ERROR;
    }
    int code = await_agent(setup, agent, &signals);
    /* Even one that ends in good order may have left some, if it could not list them. */
    if (code != 0 || waitpid(-1, NULL, WNOHANG) >= 0)
        gang_tree_sweep(guard, NULL, NULL);
    return code;
}
