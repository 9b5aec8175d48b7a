#include "host/process_tree.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "host/cgroup.h"

#include <ctype.h>
#include <dirent.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

enum {
    SWEEP_DEADLINE_MS = 10000,
    DEEPEST_TREE = 4096
};

/* Fields of /proc/PID/stat, by their numbers in proc(5). */
enum {
    PARENT = 4,
    USER_TIME = 14,
    REAPED_SYSTEM_TIME = 17,
    THREADS = 20,
    RESIDENT = 24,
    FIELDS
};

static bool read_stat(pid_t pid, int64_t fields[FIELDS])
{
    GANG_AUTO_BUFFER struct gang_buffer text = {0};
    GANG_AUTO_FREE char *folder = gang_format("/proc/%d", (int)pid);
    /* The name may hold anything. After it come a space and a letter for the state. */
    char *next = gang_file_peek(&text, folder, "stat") ? strrchr(text.data, ')') : NULL;
    if (!next || strlen(next) < 4)
        return false;
    next += 3;
    for (int field = PARENT; field < FIELDS; field++)
        fields[field] = strtoll(next, &next, 10);
    return true;
}

static pid_t parent_of(pid_t pid)
{
    int64_t fields[FIELDS];
    return read_stat(pid, fields) ? (pid_t)fields[PARENT] : 0;
}

static pid_t hidden;

static void add_pid(struct gang_pids *pids, long pid)
{
    if (pid == hidden)
        return;
    pids->items = gang_grow(pids->items, pids->count, sizeof *pids->items);
    pids->items[pids->count++] = (pid_t)pid;
}

/* Each thread lists its own children. A kernel built without those lists needs all of /proc read.
 */
static void add_children(struct gang_pids *pids, pid_t parent)
{
    static int listed = -1;
    if (listed < 0)
        listed = access("/proc/thread-self/children", R_OK) == 0;

    GANG_AUTO_FREE char *path = listed ? gang_format("/proc/%d/task", (int)parent) : NULL;
    GANG_AUTO_BUFFER struct gang_buffer text = {0};
    DIR *folder = opendir(listed ? path : "/proc");
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        long number = strtol(entry->d_name, NULL, 10);
        if (number <= 0)
            continue;
        if (!listed) {
            if (parent_of((pid_t)number) == parent)
                add_pid(pids, number);
            continue;
        }
        GANG_AUTO_FREE char *name = gang_format("%ld/children", number);
        char *next = gang_file_peek(&text, path, name) ? text.data : NULL;
        for (long child; next && (child = strtol(next, &next, 10)) > 0;)
            add_pid(pids, child);
    }
    closedir(folder);
}

void gang_tree_adopt_orphans(void)
{
    prctl(PR_SET_CHILD_SUBREAPER, 1);
}

void gang_tree_hide(pid_t child)
{
    hidden = child;
}

pid_t gang_tree_reap(int *status, struct rusage *usage)
{
    pid_t pid = wait4(-1, status, WNOHANG | __WALL, usage);
    if (pid > 0 && pid == hidden)
        hidden = 0;
    if (pid != 0 || !hidden)
        return pid;
    struct gang_pids children = {0};
    add_children(&children, getpid());
    free(children.items);
    return children.count ? 0 : -1;
}

struct gang_pids gang_tree_descendants(void)
{
    struct gang_pids pids = {0};
    add_children(&pids, getpid());
    for (size_t i = 0; i < pids.count; i++)
        add_children(&pids, pids.items[i]);
    return pids;
}

bool gang_tree_holds(pid_t pid)
{
    pid_t self = getpid();
    for (int depth = 0; pid > 0 && depth < DEEPEST_TREE; depth++) {
        pid = parent_of(pid);
        if (pid == self)
            return true;
    }
    return false;
}

/* Identifies the pipe behind a process's descriptor, or gives 0. */
static ino_t pipe_at(pid_t pid, int fd)
{
    GANG_AUTO_FREE char *path = gang_format("/proc/%d/fd/%d", (int)pid, fd);
    struct stat status;
    return stat(path, &status) == 0 && S_ISFIFO(status.st_mode) ? status.st_ino : 0;
}

size_t gang_tree_terminate(void)
{
    struct gang_pids pids = gang_tree_descendants();
    GANG_AUTO_FREE ino_t *written = gang_allocate(2 * pids.count, sizeof *written);
    for (size_t i = 0; i < 2 * pids.count; i++)
        written[i] = pipe_at(pids.items[i / 2], i % 2 ? STDERR_FILENO : STDOUT_FILENO);
    for (size_t i = 0; i < pids.count; i++) {
        ino_t input = pipe_at(pids.items[i], STDIN_FILENO);
        bool downstream = false;
        for (size_t other = 0; input && other < 2 * pids.count; other++)
            downstream = downstream || written[other] == input;
        if (!downstream)
            kill(pids.items[i], SIGTERM);
        kill(pids.items[i], SIGCONT);
    }
    free(pids.items);
    return pids.count;
}

static size_t kill_children(bool (*spare)(pid_t pid, void *context), void *context, bool reap)
{
    struct gang_pids children = {0};
    add_children(&children, getpid());
    size_t killed = 0;
    for (size_t i = 0; i < children.count; i++) {
        if (spare && spare(children.items[i], context))
            continue;
        kill(children.items[i], SIGKILL);
        if (reap)
            waitpid(children.items[i], NULL, WNOHANG);
        killed++;
    }
    free(children.items);
    return killed;
}

size_t gang_tree_kill_children(bool (*spare)(pid_t pid, void *context), void *context)
{
    return kill_children(spare, context, false);
}

void gang_tree_sweep(pid_t guard, bool (*spare)(pid_t pid, void *context), void *context)
{
    hidden = 0;
    /* An agent that outlived its task would report a failure, and the slot's end would then count
     * as a second one. */
    kill_children(spare, context, false);
    struct gang_cgroup group;
    gang_cgroup_find(&group, guard);
    gang_cgroup_kill(&group);
    int64_t deadline = gang_now_ms() + SWEEP_DEADLINE_MS;
    while (kill_children(spare, context, true) > 0) {
        if (gang_now_ms() > deadline) {
            gang_say("gave up waiting for a process that SIGKILL does not end");
            break;
        }
        gang_sleep_ms(1);
    }
    gang_cgroup_destroy(&group);
}

void gang_usage_add(struct gang_usage *usage, pid_t pid)
{
    int64_t fields[FIELDS];
    if (!read_stat(pid, fields))
        return;
    for (int field = USER_TIME; field <= REAPED_SYSTEM_TIME; field++)
        usage->cpu_seconds += (double)fields[field] / (double)sysconf(_SC_CLK_TCK);
    usage->threads += (int)fields[THREADS];
    usage->memory += fields[RESIDENT] * sysconf(_SC_PAGESIZE);
}
