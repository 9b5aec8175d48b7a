#include "fs/python_gate.h"

#include "base/clock.h"
#include "base/error.h"

#include <pthread.h>
#include <stdbool.h>

enum {
    EXIT_WAIT_MS = 10000
};

static _Atomic int calls;
static _Atomic bool is_exiting;
static _Thread_local int (*may_go_on)(void);

static void forget_other_threads(void)
{
    calls = 0;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_other_threads);
}

int gang_python_enter(struct gang_error *error)
{
    calls++;
    if (!is_exiting || (may_go_on && may_go_on()))
        return 0;
    calls--;
    return gang_fail(error, "it needs Python, which is exiting");
}

void gang_python_leave(void)
{
    calls--;
}

void gang_python_exit(int (*is_initialized)(void))
{
    may_go_on = is_initialized;
    is_exiting = true;
    for (int64_t deadline = gang_now_ms() + EXIT_WAIT_MS; calls > 0 && gang_now_ms() < deadline;)
        gang_sleep_ms(1);
}
