/* gangline run */
#include "cli/job_options.h"
#include "cli/launch.h"
#include "formats/distributed_shell/flags.h"
#include "formats/tony/tony.h"

static int run(const struct gang_arguments *arguments, struct gang_error *error)
{
    struct gang_job *job = gang_job_from_arguments(arguments, NULL, error);
    int status = job ? gang_launch_job(job, NULL, arguments, error) : -1;
    gang_job_destroy(job);
    return status;
}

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
        "  gangline run job.yaml --restarts 2 --detach",
    .options = {gang_job_options, gang_launch_options, gang_tony_options, gang_shell_options},
    .most_operands = 1,
    .takes_command = true,
    .run = run_for_caller,
};
