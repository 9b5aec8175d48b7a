/* gangline count and gangline fs. They need libcurl and iconv, which a static executable cannot
 * load, so they are in one of their own; see cli/data. */
#include "base/memory.h"
#include "cli/command.h"
#include "host/install.h"

#include <string.h>

#define PROGRAM "gangline-data"

int gang_cli_delegate(const char *name, int argc, char **argv, struct gang_error *error)
{
    GANG_AUTO_FREE char *program = gang_install_find(PROGRAM);
    if (!program)
        return gang_fail(error,
                         "%s needs libexec/gangline/" PROGRAM ", which is not installed beside "
                         "this executable's folder",
                         name);
    GANG_AUTO_FREE const char **words = gang_allocate((size_t)argc + 3, sizeof *words);
    words[0] = program;
    words[1] = name;
    memcpy(words + 2, argv, (size_t)argc * sizeof *argv);
    execv(program, (char *const *)words);
    return gang_fail_errno(error, "cannot run %s", program);
}

const struct gang_subcommand gang_cli_count = {"count", .summary = GANG_COUNT_SUMMARY};
const struct gang_subcommand gang_cli_fs = {"fs", .summary = GANG_FS_SUMMARY};
