#include "remote/submission.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/memory.h"
#include "journal/replication_log.h"
#include "remote/replica.h"
#include "staging/cache.h"
#include "staging/manifest.h"

#include <sys/mman.h>

static json_t *make_artifacts(const struct gang_job *job, const char *const *needless,
                              struct gang_error *error)
{
    json_auto_t *staging = gang_staging_manifest(job, error);
    json_auto_t *ours = staging ? gang_staging_of_gangline(error) : NULL;
    json_t *artifacts = json_object_get(staging, "artifacts"),
           *files = json_object_get(staging, "files");
    if (!ours)
        return NULL;
    for (; needless && *needless; needless++)
        json_object_del(ours, *needless);
    for (size_t i = 0; i < json_array_size(artifacts); i++)
        if (!gang_json_flag(json_array_get(artifacts, i), "is_remote") &&
            gang_cache_digest(json_array_get(artifacts, i), error) < 0)
            return NULL;
    bool failed =
        json_array_append_new(artifacts, gang_cache_pack(ours, GANG_SHIPPED_PACKAGE, true, error)) <
            0 ||
        (json_object_size(files) &&
         json_array_append_new(artifacts,
                               gang_cache_pack(files, GANG_SHIPPED_FILES, false, error)) < 0);
    return failed ? NULL : json_incref(artifacts);
}

int gang_submission_prepare(struct gang_submission *submission, const struct gang_job *job,
                            const struct gang_record *record, const char *const *needless,
                            struct gang_error *error)
{
    *submission =
        (struct gang_submission){.replication_log = memfd_create("log", MFD_CLOEXEC), .lock = -1};
    if (record->object_store)
        return gang_fail(error,
                         "the run is kept on the cluster, and its replica needs a local disk; "
                         "set GANGLINE_HOME to a folder that is not on an object store");
    json_auto_t *facts = json_pack("{ss ss ss sO sI sI}", "engine", job->engine, "id",
                                   job->engine_id, "run", record->id, "place", job->cluster,
                                   "made_ms", (json_int_t)(gang_wall_time() * 1000), "start_ms",
                                   (json_int_t)job->timeouts.start);
    if ((submission->lock = gang_replica_mark(record->folder, facts, error)) < 0 ||
        !(submission->artifacts = make_artifacts(job, needless, error)))
        return -1;
    return gang_replication_log_write_start(submission->replication_log, record->folder, error);
}

void gang_submission_release(struct gang_submission *submission)
{
    json_decref(submission->artifacts);
    gang_close_at(&submission->replication_log);
    gang_close_at(&submission->lock);
}
