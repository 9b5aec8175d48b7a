/* Sharing a count: it runs a job of itself, whose ranks log what they have counted. */
#include "cli/data/count.h"

#include "base/json.h"
#include "base/memory.h"
#include "cli/data/python_host.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

enum {
    LONGEST_VARIABLE = 128000
};

__attribute__((noreturn)) static void become_client(const struct gang_arguments *arguments,
                                                    const char *spec)
{
    const char *program = gang_data_tool_program();
    char *launcher =
        gang_format("%.*s/../../bin/gangline", (int)(strrchr(program, '/') - program), program);
    const char **words = gang_allocate(2 * (size_t)arguments->given_count + 16, sizeof *words);
    const char *const first[] = {launcher,          "run",   "--json",           "--name=count",
                                 "--needs-readers", "--env", GANG_COUNT_VARIABLE};
    const char **next = mempcpy(words, first, sizeof first);
    for (int i = 0; i < arguments->given_count; i++) {
        if (arguments->given[i].option->key) {
            *next++ = arguments->given[i].option->name;
            *next++ = arguments->given[i].value;
        }
    }
    /* In a slot, on any engine, this path is the agent's own executable. */
    const char *const last[] = {"--", "/proc/self/exe", "count", "--as-rank"};
    memcpy(next, last, sizeof last);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    setenv(GANG_COUNT_VARIABLE, spec, 1);
    execv(launcher, (char *const *)words);
    gang_say("cannot run %s: %s", launcher, strerror(errno));
    _exit(GANG_EXIT_ERROR);
}

static json_t *add_up(const json_t *status)
{
    const json_t *tasks = json_object_get(status, "tasks");
    json_int_t count = 0, bytes = 0;
    for (size_t i = 0; i < json_array_size(tasks); i++) {
        const json_t *metrics = json_object_get(json_array_get(tasks, i), "metrics");
        count += gang_json_integer(metrics, "count");
        bytes += gang_json_integer(metrics, "bytes");
    }
    return json_pack("{sI sI ss}", "count", count, "bytes", bytes, "run",
                     gang_json_text(status, "id"));
}

int gang_count_in_job(const struct gang_arguments *arguments, const char *spec, json_t **result,
                      struct gang_error *error)
{
    int ends[2], status = 0;
    if (strlen(spec) > LONGEST_VARIABLE)
        return gang_fail(error,
                         "there are too many paths for a job; give a folder, or quote the pattern");
    pid_t client = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
    if (client < 0)
        return gang_fail_errno(error, "cannot start the job");
    if (client == 0) {
        dup2(ends[1], STDOUT_FILENO);
        become_client(arguments, spec);
    }
    signal(SIGINT, SIG_IGN); /* the client gets it too, and ends the run */
    close(ends[1]);
    json_auto_t *report = json_loadfd(ends[0], 0, NULL);
    close(ends[0]);
    waitpid(client, &status, 0);
    if (status != 0 || !report)
        return WIFEXITED(status) && status ? WEXITSTATUS(status) : GANG_EXIT_ERROR;
    *result = add_up(report);
    return 0;
}
