#include "cli/data/python_host.h"

#include "base/memory.h"
#include "base/text.h"
#include "fs/fsspec/bridge.h"
#include "host/install.h"
#include "host/spawn.h"

#include <string.h>

static struct {
    const char *program;
    int argc;
    char **argv;
} command;

void gang_python_host_init(const char *program, int argc, char **argv)
{
    command.program = program;
    command.argc = argc;
    command.argv = argv;
}

const char *gang_data_tool_program(void)
{
    return command.program;
}

/* It prefers the Python of the installation, whose bin is beside libexec. */
static int exec_python(const char *verb, const char *first, const char *const *rest, size_t count,
                       struct gang_error *error)
{
    int folder = (int)(strrchr(command.program, '/') - command.program);
    GANG_AUTO_FREE char *folders =
        gang_format("%.*s/../../bin:%s", folder, command.program, getenv("PATH") ?: "/usr/bin");
    GANG_AUTO_FREE char *python = gang_spawn_find("python3", folders, error);
    if (!python)
        return gang_fail_in(error, "this needs a Python that has Gangline");
    const char *code = GANG_PYTHON_RUNNING("gangline._client.data_tool");
    const char *start[] = {python, "-c", code, verb, first};
    GANG_AUTO_FREE const char **words = gang_allocate(GANG_COUNT(start) + count + 1, sizeof *words);
    memcpy(mempcpy(words, start, sizeof start), rest, count * sizeof *rest);
    execv(python, (char *const *)words);
    return gang_fail_errno(error, "cannot run %s", python);
}

int gang_python_host_serve(const char *path, struct gang_error *error)
{
    if (!gang_fs_needs_fsspec(path) || gang_fsspec_is_attached())
        return 0;
    return exec_python("host", command.program, (const char *const *)command.argv,
                       (size_t)command.argc, error);
}

int gang_python_host_count(const char *spec, const char *format, bool as_json,
                           struct gang_error *error)
{
    const char *rest[] = {format, as_json ? "json" : "plain"};
    return exec_python("count", spec, rest, GANG_COUNT(rest), error);
}
