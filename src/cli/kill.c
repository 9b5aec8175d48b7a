/* gangline kill */
#include "cli/kill.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/units.h"
#include "cli/command.h"
#include "cli/find.h"
#include "coordinator/server/control.h"
#include "engine/remote_run.h"

enum {
    END_DEADLINE_MS = 90000,
    SETTLE_MS = 1000,
    LOOK_MS = 10
};

static bool await_end(struct gang_run *run, int64_t limit_ms)
{
    int64_t deadline = gang_now_ms() + limit_ms;
    for (gang_run_catch_up(run); !run->over && gang_now_ms() < deadline; gang_run_catch_up(run))
        gang_sleep_ms(LOOK_MS);
    return run->over;
}

/* The journal grows while tasks use their grace, and while their outputs are stored. */
static bool await_end_or_silence(struct gang_run *run)
{
    for (off_t size = -1; size < gang_run_offset(run);) {
        size = gang_run_offset(run);
        if (await_end(run, END_DEADLINE_MS))
            return true;
    }
    return false;
}

static int send_kill(struct gang_run *run, bool at_once, struct gang_error *error)
{
    if (run->is_replica)
        return gang_remote_follow(
            NULL, run->folder,
            (struct gang_follow_wish){.waits = true, .kills = true, at_once, .caller = -1}, error);
    /* A coordinator that cannot be reached may be just starting, or just ending. */
    if (gang_control_kill(run->folder, at_once, error) < 0 && !await_end(run, SETTLE_MS))
        return gang_control_kill(run->folder, at_once, error);
    return 0;
}

int gang_kill_run(struct gang_run *run, bool at_once, struct gang_error *error)
{
    const char *id = gang_json_text(run->status, "id");
    if (run->part_start >= 0)
        return gang_fail(error, "run %s was started on another machine; kill it there", id);
    if (send_kill(run, at_once, error) < 0)
        return gang_fail(error, "cannot kill run %s: %s", id, error->text);
    if (!await_end_or_silence(run))
        return gang_fail(error, "waited %s for run %s to end; see `gangline status %s`",
                         gang_duration_label(END_DEADLINE_MS).text, id, id);
    return 0;
}

static int kill_command(const struct gang_arguments *arguments, struct gang_error *error)
{
    GANG_AUTO_FREE char *folder = gang_cli_locate(arguments->operands[0], true, error);
    GANG_AUTO_RUN struct gang_run *run = folder ? gang_run_open(folder, error) : NULL;
    if (!run)
        return -1;
    gang_run_catch_up(run);
    bool was_over = run->over;
    if (!was_over && gang_kill_run(run, gang_option_value(arguments, "--now") != NULL, error) < 0)
        return -1;
    gang_say("run %s %s: %s", gang_json_text(run->status, "id"),
             was_over ? "had already ended" : "has ended", gang_json_text(run->status, "state"));
    if (gang_option_value(arguments, "--json"))
        gang_print_json(run->status);
    return 0;
}

static const struct gang_option options[] = {
    {"--now", .help = "send SIGKILL at once"},
    GANG_JSON_OPTION,
    {0},
};

const struct gang_subcommand gang_cli_kill = {
    .name = "kill",
    .usage = "RUN [OPTIONS]",
    .summary = "End a run, and wait until its processes have gone",
    .details =
        "Tasks get SIGTERM, and SIGKILL after timeouts.grace, which is 30s by default.\n"
        "RUN is a run's id, its name (the newest of that name still running), its id on the\n"
        "cluster, or \"last\".",
    .options = {options},
    .least_operands = 1,
    .most_operands = 1,
    .run = kill_command,
};
