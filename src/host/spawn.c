#include "host/spawn.h"

#include "base/json.h"
#include "base/memory.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* From Linux 5.7; spelt out so that older headers will do. */
#define CLONE3_NUMBER 435
#define CLONE3_INTO_CGROUP 0x200000000ULL

struct clone3_arguments {
    uint64_t flags, pidfd, child_tid, parent_tid, exit_signal, stack, stack_size, tls;
    uint64_t set_tid, set_tid_size, cgroup;
};

static struct rlimit inherited_file_limit;

void gang_spawn_raise_file_limit(void)
{
    if (inherited_file_limit.rlim_max || getrlimit(RLIMIT_NOFILE, &inherited_file_limit) < 0)
        return;
    rlim_t most = inherited_file_limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){.rlim_cur = most, .rlim_max = most});
}

static int open_in(const char *folder, const char *name, int flags)
{
    if (!folder)
        return -1;
    GANG_AUTO_FREE char *path = gang_format("%s/%s", folder, name);
    return open(path, flags | O_CLOEXEC);
}

/* Being born in a group costs nothing, while moving into one takes a machine-wide lock for some
 * milliseconds. */
static pid_t fork_into(const char *unified, bool *inside)
{
    GANG_AUTO_CLOSE int group = open_in(unified, ".", O_RDONLY | O_DIRECTORY);
    if (group >= 0) {
        struct clone3_arguments arguments = {
            .flags = CLONE3_INTO_CGROUP, .exit_signal = SIGCHLD, .cgroup = (uint64_t)group};
        long pid = syscall(CLONE3_NUMBER, &arguments, sizeof arguments);
        *inside = pid >= 0;
        if (*inside)
            return (pid_t)pid;
    }
    return fork();
}

static int move_into(const char *folder)
{
    GANG_AUTO_CLOSE int fd = open_in(folder, "cgroup.procs", O_WRONLY);
    return folder && (fd < 0 || write(fd, "0", 1) < 0) ? -1 : 0;
}

static int arrange_fds(const int wanted[GANG_SPAWN_FDS])
{
    /* Lift them out of the way first: one may sit where another must go. */
    int lifted[GANG_SPAWN_FDS];
    for (int i = 0; i < GANG_SPAWN_FDS; i++) {
        int fd =
            wanted[i] < 0 && i <= STDERR_FILENO ? open("/dev/null", O_RDWR | O_CLOEXEC) : wanted[i];
        lifted[i] = fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, GANG_SPAWN_FDS);
        if (lifted[i] < 0 && (fd >= 0 || i <= STDERR_FILENO))
            return -1;
    }
    for (int i = 0; i < GANG_SPAWN_FDS; i++)
        if (lifted[i] >= 0 && dup2(lifted[i], i) < 0)
            return -1;
    return 0;
}

/* Runs in the child, and returns only if it fails. */
static void become(const struct gang_spawn *spawn, char *const *argv, pid_t parent, bool in_unified)
{
    setsid();
    /* The parent may have died before we asked to be told. */
    if (spawn->death_signal &&
        (prctl(PR_SET_PDEATHSIG, spawn->death_signal) < 0 || getppid() != parent))
        return;
    const struct gang_cgroup *group = spawn->cgroup;
    if (group) {
        bool in_group = in_unified || move_into(group->unified) == 0;
        if (group->limited && (group->legacy ? move_into(group->legacy) < 0 : !in_group))
            return;
    }
    if (spawn->cpus)
        sched_setaffinity(0, sizeof *spawn->cpus, spawn->cpus);
    if (spawn->is_batch && sched_getscheduler(0) == SCHED_OTHER)
        sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
    if (arrange_fds(spawn->fds) < 0 || (spawn->folder && chdir(spawn->folder) < 0))
        return;
    if (inherited_file_limit.rlim_max)
        setrlimit(RLIMIT_NOFILE, &inherited_file_limit);
    for (int number = 1; number < SIGRTMIN; number++)
        signal(number, SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    execvpe(spawn->program, argv, spawn->envp);
}

pid_t gang_spawn(const struct gang_spawn *spawn, struct gang_error *error)
{
    size_t count = json_array_size(spawn->words);
    GANG_AUTO_FREE char **argv = gang_allocate(count + 1, sizeof *argv);
    for (size_t i = 0; i < count; i++)
        argv[i] = (char *)gang_json_text_at(spawn->words, i);
    const char *name = gang_json_text_at(spawn->words, 0);

    /* The child writes errno here if it fails; a successful exec closes the pipe. */
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return gang_fail_errno(error, "cannot start %s", name);
    GANG_AUTO_CLOSE int verdict = ends[0];
    GANG_AUTO_CLOSE int report = fcntl(ends[1], F_DUPFD_CLOEXEC, GANG_SPAWN_FDS);
    close(ends[1]);

    /* Our handlers must not run in the child. */
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    pid_t parent = getpid();
    bool inside = false;
    pid_t pid = report < 0 ? -1 : fork_into(spawn->cgroup ? spawn->cgroup->unified : NULL, &inside);
    if (pid == 0) {
        become(spawn, argv, parent, inside);
        int cause = errno;
        _exit(write(report, &cause, sizeof cause) < 0 ? GANG_EXIT_ERROR : EXIT_FAILURE);
    }
    int cause = errno;
    gang_close_at(&report);
    if (pid > 0 && read(verdict, &cause, sizeof cause) == sizeof cause) {
        waitpid(pid, NULL, 0);
        pid = -1;
    }
    sigprocmask(SIG_SETMASK, &before, NULL);
    errno = cause;
    return pid < 0 ? gang_fail_errno(error, "cannot start %s", name) : pid;
}

int gang_exit_code(int status)
{
    return WIFSIGNALED(status) ? GANG_EXIT_SIGNAL + WTERMSIG(status) : WEXITSTATUS(status);
}

static bool is_program(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

/* Passes `path` on, unless it is a script whose first line names an interpreter that is not there.
 */
static char *check_interpreter(char *path, struct gang_error *error)
{
    char line[256] = "";
    GANG_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || read(fd, line, sizeof line - 1) < 2 || line[0] != '#' || line[1] != '!')
        return path;
    line[strcspn(line, "\n")] = '\0';
    bool windows = strchr(line, '\r') != NULL;
    char *interpreter = line + 2 + strspn(line + 2, " \t");
    interpreter[strcspn(interpreter, " \t")] = '\0';
    if (!windows && is_program(interpreter))
        return path;
    if (windows)
        gang_fail(error,
                  "the first line of %s ends in a carriage return; save it with Unix line endings",
                  path);
    else
        gang_fail(error, "%s needs the interpreter %s, which is missing; fix its first line", path,
                  interpreter);
    free(path);
    return NULL;
}

char *gang_spawn_find(const char *name, const char *path, struct gang_error *error)
{
    bool has_folder = strchr(name, '/') != NULL;
    if (has_folder && is_program(name))
        return check_interpreter(gang_format("%s", name), error);

    GANG_AUTO_FREE char *folders = gang_format("%s", path ? path : "/usr/local/bin:/usr/bin:/bin");
    char *rest = has_folder ? NULL : folders;
    for (const char *folder; (folder = strsep(&rest, ":"));) {
        char *candidate = gang_format("%s/%s", *folder ? folder : ".", name);
        if (is_program(candidate))
            return check_interpreter(candidate, error);
        free(candidate);
    }

    if (is_program(name))
        gang_fail(error, "no program \"%s\" on the PATH; write ./%s", name, name);
    else if (access(name, F_OK) == 0)
        gang_fail(error,
                  "\"%s\" is not an executable file; put its interpreter, such as python, "
                  "before it, or chmod +x it",
                  name);
    else if (strchr(name, ' '))
        gang_fail(error, "no such program: \"%s\"; give each argument as a word of its own", name);
    else
        gang_fail(error, "no such program: \"%s\"; check the name%s", name,
                  has_folder ? "" : " and the PATH, or give its full path");
    return NULL;
}
