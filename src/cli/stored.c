#include "cli/stored.h"

#include "base/json.h"
#include "base/memory.h"
#include "engine/remote_run.h"
#include "journal/outputs.h"
#include "store/client.h"

/* An engine whose coordinator is on the cluster reaches the store in its own way. */
static bool needs_helper(const char *engine_name)
{
    const struct gang_engine_type *engine = gang_engine_find(engine_name);
    return engine && !engine->remote;
}

/* A new string, or NULL. */
static char *find_helped_store(const struct gang_run *run)
{
    return needs_helper(gang_json_text(run->job, "engine")) ? gang_store_of_run(run->folder) : NULL;
}

int gang_cli_prepare_store(const struct gang_job *job, const struct gang_record *record,
                           struct gang_error *error)
{
    if (!job->store || !needs_helper(job->engine))
        return 0;
    if (gang_store_prepare(job->store, record->id, record->folder, error) < 0)
        return gang_fail(error, "%s: cannot write to %s", gang_job_place(job, NULL, "store"),
                         error->text);
    return 0;
}

int gang_cli_fetch_outputs(const struct gang_run *run, const json_t *digests,
                           struct gang_error *error)
{
    json_auto_t *missing = gang_outputs_missing(run->folder, digests);
    if (json_array_size(missing) == 0)
        return 0;
    GANG_AUTO_FREE char *store = find_helped_store(run);
    if (store)
        return gang_store_fetch(store, gang_json_text(run->status, "id"), run->folder, missing,
                                error);
    return run->is_replica ? gang_remote_fetch_outputs(run->folder, missing, error) : 0;
}

int gang_cli_remove_from_store(const struct gang_run *run, struct gang_error *error)
{
    GANG_AUTO_FREE char *store = find_helped_store(run);
    return store ? gang_store_remove_run(store, gang_json_text(run->status, "id"), error) : 0;
}
