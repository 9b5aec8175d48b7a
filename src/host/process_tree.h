/* This process's descendants: finding, measuring and ending them.
 *
 * It relies on the caller being a subreaper. An orphan then becomes the caller's child and not
 * init's, so no process can leave the tree by daemonizing. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/resource.h>
#include <sys/types.h>

/* Tells a slot's guard or agent to end the slot at once. On SIGTERM its task gets its grace. */
#define GANG_SIGNAL_FORCE SIGQUIT

void gang_tree_adopt_orphans(void);

/* Leaves one child, and all below it, out of what the functions here find; but for a sweep, which
 * ends it too. With 0, nothing is left out. */
void gang_tree_hide(pid_t child);

/* wait4(2) without blocking. It gives -1, as for no children, when only the hidden one is left. */
pid_t gang_tree_reap(int *status, struct rusage *usage);

struct gang_pids {
    pid_t *items; /* the caller frees it */
    size_t count;
};

struct gang_pids gang_tree_descendants(void);
bool gang_tree_holds(pid_t pid);

/* Sends SIGTERM to our descendants, and returns how many there are. It leaves out one that reads
 * another's output, such as a `tee`, which must pass on that one's last words and then ends anyway.
 */
size_t gang_tree_terminate(void);

/* Sends SIGKILL to our children, but for those that `spare` (which may be NULL) accepts, and
 * returns how many there were. Their children come to us as they die, so call it again after
 * reaping. Only we can reap our children, so none of their numbers can have been reused. */
size_t gang_tree_kill_children(bool (*spare)(pid_t pid, void *context), void *context);

/* Kills and reaps all that `spare` does not accept, and removes the cgroups of the slot that
 * `guard` kept. It gives up, and says so, on a process that outlasts SIGKILL by ten seconds. */
void gang_tree_sweep(pid_t guard, bool (*spare)(pid_t pid, void *context), void *context);

struct gang_usage {
    double cpu_seconds; /* with that of the children that they have reaped */
    int64_t memory;
    int threads;
};

/* Adds one process to `usage`. Its memory is the resident size, which counts shared pages in full.
 */
void gang_usage_add(struct gang_usage *usage, pid_t pid);
