/* gangline run */
#include "base/json.h"
#include "base/memory.h"
#include "cli/job_options.h"
#include "cli/launch.h"
#include "cli/rerun.h"
#include "formats/distributed_shell/flags.h"
#include "formats/tony/tony.h"

/* `earlier` is the run that is resumed, or NULL. */
static int start(const struct gang_arguments *arguments, const struct gang_run *earlier,
                 struct gang_error *error)
{
    struct gang_job *job = gang_job_from_arguments(arguments, NULL, error);
    bool is_ready = job && (!earlier || gang_rerun_take_snapshot(job, earlier, error) == 0);
    int status = is_ready ? gang_launch_job(job, NULL, arguments, error) : -1;
    gang_job_destroy(job);
    return status;
}

static int repeat(const struct gang_arguments *given, const struct gang_run *earlier,
                  struct gang_error *error)
{
    json_auto_t *words = gang_rerun_words(earlier, given, error);
    if (!words)
        return -1;
    size_t count = json_array_size(words);
    GANG_AUTO_FREE char **argv = gang_allocate(count + 1, sizeof *argv);
    for (size_t i = 0; i < count; i++)
        argv[i] = (char *)gang_json_text_at(words, i);
    struct gang_arguments arguments = {0};
    int status = gang_arguments_parse(&arguments, &gang_cli_run, (int)count, argv, error);
    if (status == 0)
        status = start(&arguments, earlier, error);
    gang_arguments_free(&arguments);
    return status;
}

static bool names_job(const struct gang_arguments *arguments)
{
    for (int i = 0; i < arguments->given_count; i++)
        if (gang_option_is_in(arguments->given[i].option, gang_tony_options) ||
            gang_option_is_in(arguments->given[i].option, gang_shell_options))
            return true;
    return arguments->operand_count || arguments->command;
}

static int run(const struct gang_arguments *arguments, struct gang_error *error)
{
    const char *resumed = gang_option_value(arguments, "--resume");
    if (!resumed)
        return start(arguments, NULL, error);
    GANG_AUTO_RUN struct gang_run *earlier = gang_rerun_open(resumed, error);
    if (!earlier)
        return -1;
    return (names_job(arguments) ? start : repeat)(arguments, earlier, error);
}

static const struct gang_option options[] = {
    {"--resume", NULL, "RUN", "run that job again, from its last snapshot"},
    {0},
};

static int run_for_caller(const struct gang_arguments *arguments, struct gang_error *error)
{
    return gang_launch_for_caller(run, arguments, error);
}

const struct gang_subcommand gang_cli_run = {
    .name = "run",
    .usage = GANG_JOB_USAGE,
    .summary = "Run a job",
    .details =
        "The job comes from FILE, from flags and a COMMAND, or from both; flags override the\n"
        "file. With neither, it is ./gangline.yaml. In a command, {role}, {index}, {rank},\n"
        "{port} and {hosts:ROLE} are filled in; write {{index}} for the text {index}.\n\n"
        "The exit status is 0, or that of the task that failed first (128 + N for signal N),\n"
        "or 124 for a time-out, or 125 for Gangline's own errors.\n\n"
        "  gangline run -n 2 -- python train.py --epochs 5\n"
        "  gangline run job.yaml --restarts 2 --detach\n"
        "  gangline run --resume last",
    .options = {gang_job_options, options, gang_launch_options, gang_tony_options,
                gang_shell_options},
    .most_operands = 1,
    .takes_command = true,
    .run = run_for_caller,
};
