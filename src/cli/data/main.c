/* The executable behind `gangline count` and `gangline fs`; see cli/exec_data_tool.c. */
#include "base/memory.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/data/python_host.h"
#include "cli/data/store_helper.h"
#include "host/install.h"

#include <signal.h>

static int dispatch(int argc, char **argv, struct gang_error *error)
{
    for (int i = 1; i < argc; i++)
        if (gang_python_host_serve(argv[i], error) < 0)
            return -1;
    if (argc && gang_text_is(argv[0], "count"))
        return gang_subcommand_run(&gang_cli_count, argc - 1, argv + 1, error);
    if (argc && gang_text_is(argv[0], "fs"))
        return gang_cli_fs_run(argc - 1, argv + 1, error);
    if (argc && gang_text_is(argv[0], "store"))
        return gang_store_helper_serve(error);
    return gang_fail(error, "this is run as `gangline count` or `gangline fs`");
}

int gang_data_tool_run(const char *program, int argc, char **argv)
{
    signal(SIGPIPE, SIG_IGN);
    gang_python_host_init(program, argc, argv);
    struct gang_error error;
    return gang_cli_exit_status(dispatch(argc, argv, &error), &error);
}

int main(int argc, char **argv)
{
    GANG_AUTO_FREE char *folder = gang_install_bin();
    GANG_AUTO_FREE char *program = gang_format("%s/gangline-data", folder);
    return gang_data_tool_run(program, argc - 1, argv + 1);
}
