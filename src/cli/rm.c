/* gangline rm */
#include "base/file.h"
#include "base/json.h"
#include "base/memory.h"
#include "cli/command.h"
#include "cli/find.h"
#include "cli/kill.h"
#include "cli/stored.h"
#include "engine/remote_run.h"
#include "journal/folder.h"
#include "journal/mirror.h"
#include "journal/object_store.h"

#include <limits.h>

static int remove_run(const char *name, bool force, struct gang_error *error)
{
    GANG_AUTO_FREE char *folder = gang_cli_locate(name, false, error);
    if (!folder)
        return -1;
    gang_cli_refresh(folder);
    /* One that cannot be read may be live under a newer Gangline, so it takes --force. */
    GANG_AUTO_RUN struct gang_run *run = gang_run_open(folder, error);
    if (!run && !force)
        return gang_fail(error, "%s; --force removes it anyway", error->text);
    if (run)
        gang_run_catch_up(run);
    if (run && !run->over && !force)
        return gang_fail(error, "run %s is still running; kill it first, or add --force",
                         gang_json_text(run->status, "id"));
    if (run && !run->over && gang_kill_run(run, true, error) < 0 && !run->is_replica)
        return -1; /* removing a replica's original ends its run too, or says that it could not */
    if (run && gang_mirror_await(run, error) < 0)
        gang_folder_remove(run->folder); /* the mirror has left it */
    if (run && gang_cli_remove_from_store(run, error) < 0) {
        if (!force)
            return gang_fail(error, "cannot remove its outputs from %s; --force leaves them there",
                             error->text);
        gang_say("warning: its outputs are still in %s", error->text);
    }
    if (gang_folder_is_replica(folder) && gang_remote_remove(folder, error) < 0) {
        if (!force)
            return gang_fail(
                error,
                "cannot remove the record from the cluster: %s; --force removes the copy here",
                error->text);
        gang_say("warning: the record is still on the cluster: %s", error->text);
    }
    return gang_object_store_remove(folder, error);
}

static int rm(const struct gang_arguments *arguments, struct gang_error *error)
{
    bool force = gang_option_value(arguments, "--force") != NULL;
    int status = 0;
    for (int i = 0; i < arguments->operand_count; i++) {
        if (remove_run(arguments->operands[i], force, error) < 0) {
            gang_say("%s", error->text);
            status = GANG_EXIT_ERROR;
        }
    }
    return status;
}

static const struct gang_option options[] = {
    {"--force", "-f", .help = "kill a run that is still running"},
    {0},
};

const struct gang_subcommand gang_cli_rm = {
    .name = "rm",
    .usage = "RUN... [--force]",
    .summary = "Remove runs' records and logs",
    .details = GANG_RUN_HELP,
    .options = {options},
    .least_operands = 1,
    .most_operands = INT_MAX,
    .run = rm,
};
