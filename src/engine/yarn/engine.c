/* The YARN engine on the user's machine, where it says what fits and hands the job over. The rest
 * of the contract is kept by the application master, beside which the coordinator runs. */
#include "engine/engine.h"

#include "base/memory.h"
#include "remote/client.h"
#include "remote/submission.h"
#include "spec/serialize.h"

static json_t *path_of(int fd)
{
    return fd < 0 ? NULL : json_sprintf("/proc/%d/fd/%d", (int)getpid(), fd);
}

static int submit(struct gang_engine *engine, const struct gang_job *job,
                  const struct gang_record *record, int payload, struct gang_error *error)
{
    GANG_AUTO_SUBMISSION struct gang_submission submission;
    if (gang_submission_prepare(&submission, job, record, NULL, error) < 0)
        return -1;
    GANG_AUTO_CLIENT struct gang_client client = {gang_take_fd(&engine->fd)};
    json_auto_t *answer = gang_client_ask(
        &client,
        json_pack("{ss ss so sO so so*}", "type", "submit", "run", record->id, "job",
                  gang_job_serialize(job), "artifacts", submission.artifacts, "tape",
                  path_of(submission.replication_log), "payload", path_of(payload)),
        error);
    engine->fd = gang_take_fd(&client.fd);
    return answer ? 0 : gang_fail_in(error, "cannot submit the job to YARN");
}

struct gang_engine *gang_yarn_engine_create(struct gang_error *error)
{
    GANG_AUTO_CLIENT struct gang_client client;
    if (gang_client_start(&client, "yarn", error) < 0)
        return NULL;
    struct gang_engine *engine = gang_bridge_engine_create(gang_take_fd(&client.fd), -1);
    engine->submit = submit;
    return engine;
}
