/* gangline coordinate: the coordinator of a job that was submitted elsewhere. Its engine is at the
 * other end of its standard input and output, and its record goes to a replication log. */
#include "base/json.h"
#include "base/memory.h"
#include "cli/command.h"
#include "cli/credentials.h"
#include "coordinator/server/cluster_mode.h"
#include "engine/bridge.h"
#include "host/spawn.h"
#include "journal/replication_log.h"
#include "spec/serialize.h"

#include <limits.h>
#include <signal.h>
#include <sys/prctl.h>

#define FOLDER "run"

enum {
    LONGEST_EXPIRY_MS = 10 * 60 * 1000 /* that a cluster takes to give up on a silent master */
};

static int tell_ending(struct gang_error *error)
{
    GANG_AUTO_RUN struct gang_run *run = gang_run_open(FOLDER, error);
    if (!run)
        return -1;
    gang_run_catch_up(run);
    json_auto_t *ending =
        json_pack("{ss ss ss}", "type", "over", "state", gang_json_text(run->status, "state"),
                  "reason", gang_json_text(run->status, "message"));
    json_dumpf(ending, stdout, JSON_COMPACT);
    putchar('\n');
    return 0;
}

static int coordinate(const struct gang_arguments *arguments, struct gang_error *error)
{
    const char *path = gang_option_value(arguments, "--plan");
    json_auto_t *plan = path ? json_load_file(path, 0, NULL) : NULL;
    if (!plan || !gang_option_value(arguments, "--log"))
        return gang_fail(error, "the coordinator is started by an engine, not by hand");
    /* A signal to the master's group does not end the run, which another master may take over. */
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    gang_spawn_raise_file_limit();
    for (int i = 0; i < arguments->operand_count; i++)
        if (gang_replication_log_play_file(arguments->operands[i], FOLDER, error) < 0)
            return -1;
    struct gang_key secret;
    if (gang_cli_read_credentials(&secret, error) < 0)
        return -1;
    struct gang_job *job = gang_job_deserialize(json_object_get(plan, "job"));
    job->timeouts.failover = LONGEST_EXPIRY_MS + job->timeouts.start;
    const struct gang_cluster_mode mode = {
        job,
        gang_bridge_create(gang_job_engine(job), STDIN_FILENO, STDOUT_FILENO),
        FOLDER,
        gang_option_value(arguments, "--log"),
        gang_option_value(arguments, "--payload"),
        &secret};
    mode.engine->store = &gang_bridge_store;
    int result = gang_cluster_mode_run(&mode, error);
    gang_job_destroy(job);
    return result == 0 ? tell_ending(error) : result;
}

static const struct gang_option options[] = {
    {"--plan", .value = "FILE"}, /* its "job" is as in spec/serialize.h */
    {"--log", .value = "FILE"},
    {"--payload", .value = "FILE"},
    {0},
};

const struct gang_subcommand gang_cli_coordinate = {
    .name = "coordinate",
    .usage = "--plan FILE --log FILE EARLIER_PART...",
    .options = {options},
    .least_operands = 1,
    .most_operands = INT_MAX,
    .run = coordinate,
};
