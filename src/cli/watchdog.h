/* Watching the coordinator for being stopped, as by SIGSTOP. Its agents give it up after
 * timeouts.lost, and without this its client would wait for ever. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct gang_watchdog {
    pid_t coordinator; /* a child of ours, or 0 for none */
    int64_t timeout_ms;
    int64_t stopped_ms, last_look;
};

/* Call it several times a second. It kills a coordinator that stays stopped, and says so. */
void gang_watchdog_check(struct gang_watchdog *watchdog);

/* Keeps it until the descriptor is readable. */
void gang_watchdog_await(struct gang_watchdog *watchdog, int fd);

/* Waits for a child that has only its exit left to do, and wakes it if it is stopped. Returns
 * whether it exited with 0. */
bool gang_watchdog_reap(pid_t child);
