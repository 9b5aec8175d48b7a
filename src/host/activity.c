#include "host/activity.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"

#include <dirent.h>
#include <jansson.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>

/* Columns of /proc/net/tcp. */
enum {
    LOCAL = 1,
    STATE = 3,
    INODE = 9,
    COLUMNS
};

/* A thread's schedstat has its time on a CPU, and then its time in the queue for one. */
static double measure_queueing(const char *process)
{
    GANG_AUTO_FREE char *path = gang_format("%s/task", process);
    GANG_AUTO_BUFFER struct gang_buffer text = {0};
    DIR *threads = opendir(path);
    if (!threads)
        return 0;
    double nanoseconds = 0;
    for (const struct dirent *entry; (entry = readdir(threads));) {
        GANG_AUTO_FREE char *name = gang_format("%s/schedstat", entry->d_name);
        if (entry->d_name[0] != '.' && gang_file_peek(&text, path, name))
            nanoseconds += strtod(text.data + strcspn(text.data, " "), NULL);
    }
    closedir(threads);
    return nanoseconds / 1e9;
}

struct gang_activity gang_activity_measure(const struct gang_pids *pids)
{
    struct gang_activity activity = {0};
    for (size_t i = 0; i < pids->count; i++) {
        GANG_AUTO_FREE char *folder = gang_format("/proc/%d", (int)pids->items[i]);
        int64_t reads = gang_file_number(folder, "io", "syscr:");
        int64_t bytes = gang_file_number(folder, "io", "rchar:");
        activity.queued_seconds += measure_queueing(folder);
        activity.reads += GANG_MAX(reads, 0);
        activity.read_bytes += GANG_MAX(bytes, 0);
    }
    return activity;
}

/* The KiB after `key` at the start of a line of such a file as /proc/PID/status, or -1. */
static int64_t find_amount(const char *text, const char *key)
{
    GANG_AUTO_FREE char *line = gang_format("\n%s:", key);
    const char *found = text ? strstr(text, line) : NULL;
    return found ? strtoll(found + strlen(line), NULL, 10) : -1;
}

/* In KiB, with shared pages counted in full. */
static int64_t bound_held(const char *process)
{
    GANG_AUTO_BUFFER struct gang_buffer text = {0};
    const char *status = gang_file_peek(&text, process, "status");
    if (find_amount(status, "RssAnon") >= 0) /* from Linux 4.5 */
        return find_amount(status, "RssAnon") + GANG_MAX(find_amount(status, "RssShmem"), 0);
    if (!gang_file_peek(&text, process, "statm"))
        return 0;
    char *next = text.data + strcspn(text.data, " ");
    int64_t resident = strtoll(next, &next, 10), of_files = strtoll(next, NULL, 10);
    return (resident - of_files) * (sysconf(_SC_PAGESIZE) >> 10);
}

/* In KiB, with shared pages shared out as far as the kernel tells. */
static int64_t measure_held(const char *process)
{
    GANG_AUTO_BUFFER struct gang_buffer text = {0};
    const char *sums = gang_file_peek(&text, process, "smaps_rollup"); /* from Linux 4.14 */
    int64_t all = find_amount(sums, "Pss"), own = find_amount(sums, "Pss_Anon"); /* from 5.3 */
    if (all < 0)
        return bound_held(process);
    int64_t held = own + find_amount(sums, "Pss_Shmem");
    if (own < 0)
        held = GANG_MIN(all, bound_held(process));
    int64_t given_back = find_amount(sums, "LazyFree"); /* with MADV_FREE, as jemalloc does */
    return GANG_MAX(held - GANG_MAX(given_back, 0), 0);
}

static int64_t add_up(const struct gang_pids *pids, int64_t (*measure)(const char *process))
{
    int64_t kibibytes = 0;
    for (size_t i = 0; i < pids->count; i++) {
        GANG_AUTO_FREE char *process = gang_format("/proc/%d", (int)pids->items[i]);
        kibibytes += measure(process);
    }
    return kibibytes << 10;
}

int64_t gang_activity_measure_held(const struct gang_pids *pids)
{
    return add_up(pids, measure_held);
}

int64_t gang_activity_bound_held(const struct gang_pids *pids)
{
    return add_up(pids, bound_held);
}

void gang_activity_list_files(pid_t pid, void (*visit)(const char *target, void *context),
                              void *context)
{
    GANG_AUTO_FREE char *path = gang_format("/proc/%d/fd", (int)pid);
    DIR *files = opendir(path);
    if (!files)
        return;
    for (const struct dirent *entry; (entry = readdir(files));) {
        char target[64] = "";
        GANG_AUTO_FREE char *link = gang_format("%s/%s", path, entry->d_name);
        if (readlink(link, target, sizeof target - 1) > 0)
            visit(target, context);
    }
    closedir(files);
}

static void note_socket(const char *target, void *inodes)
{
    static const char prefix[] = "socket:[";
    if (gang_text_starts(target, prefix))
        json_object_setn(inodes, target + strlen(prefix), strcspn(target + strlen(prefix), "]"),
                         json_true());
}

/* The table has the listening sockets first. The rest is long, and costs the kernel much to make.
 */
static bool find_caller(const char *path, const json_t *inodes)
{
    json_auto_t *ports = json_object();
    FILE *table = fopen(path, "re");
    if (!table)
        return false;
    bool is_found = false;
    char line[512];
    for (bool is_heading = true; !is_found && fgets(line, sizeof line, table); is_heading = false) {
        const char *columns[COLUMNS];
        char *rest;
        for (int i = 0; i < COLUMNS; i++)
            columns[i] = strtok_r(i ? NULL : line, " ", &rest) ?: "";
        const char *port = columns[LOCAL] + strcspn(columns[LOCAL], ":");
        bool listens = strtol(columns[STATE], NULL, 16) == TCP_LISTEN;
        if (listens && json_object_get(inodes, columns[INODE]))
            json_object_set(ports, port, json_true());
        if (!listens && !is_heading && json_object_size(ports) == 0)
            break;
        is_found = !listens && json_object_get(ports, port);
    }
    fclose(table);
    return is_found;
}

bool gang_activity_has_caller(const struct gang_pids *pids)
{
    json_auto_t *inodes = json_object();
    for (size_t i = 0; i < pids->count; i++)
        gang_activity_list_files(pids->items[i], note_socket, inodes);
    return json_object_size(inodes) &&
           (find_caller("/proc/net/tcp", inodes) || find_caller("/proc/net/tcp6", inodes));
}
