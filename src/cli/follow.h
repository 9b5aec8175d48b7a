/* Showing a run's output from its folder, as it grows or afterwards. `run` and `logs` both do it
 * this way, so a slow terminal holds up no task, and no view needs the coordinator to be near. */
#pragma once

#include "cli/watchdog.h"
#include "journal/replay.h"
#include "report/progress.h"

#include <signal.h>

struct gang_follow {
    struct gang_run *run; /* newly opened */
    enum gang_screen_mode mode;
    const char *task; /* "worker:0", a role's name, or NULL for all */
    int attempt;      /* or -1 for all */
    bool to_the_end;  /* wait for the run to end */
    bool with_notes;  /* show Gangline's own messages too, and the doctor's serious findings */

    /* A socket that turns readable when a log grows or the run ends; or -1. The folder is looked at
     * ten times a second in any case. */
    int bell;
    bool needs_bell; /* nothing more will come once it has closed */
    /* When this is set, a backlog is skipped. May be NULL. */
    const volatile sig_atomic_t *hurry;
    volatile sig_atomic_t *has_turned; /* is set in each turn of the loop; may be NULL */
    struct gang_progress *progress;    /* may be NULL */
    struct gang_watchdog *watchdog;    /* likewise */
    int *caller;                       /* likewise; see cli/caller.h */

    /* If set, it gets each event, and no task's output or finding is shown. */
    void (*watch)(void *owner, const struct gang_run *run, const json_t *event);
    void *owner;
};

/* Returns 0, or the errno of a write that failed, which ends it early. */
int gang_follow(const struct gang_follow *follow);
