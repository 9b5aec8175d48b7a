/* The executable behind `gangline count` and `gangline fs`; see cli/exec_data_tool.c. */
#include "base/text.h"
#include "cli/command.h"
#include "cli/data/store_helper.h"

#include <signal.h>

int main(int argc, char **argv)
{
    signal(SIGPIPE, SIG_IGN);
    struct gang_error error;
    int status = gang_fail(&error, "this is run as `gangline count` or `gangline fs`");
    if (argc > 1 && gang_text_is(argv[1], "count"))
        status = gang_subcommand_run(&gang_cli_count, argc - 2, argv + 2, &error);
    else if (argc > 1 && gang_text_is(argv[1], "fs"))
        status = gang_cli_fs_run(argc - 2, argv + 2, &error);
    else if (argc > 1 && gang_text_is(argv[1], "store"))
        status = gang_store_helper_serve(&error);
    return gang_cli_exit_status(status, &error);
}
