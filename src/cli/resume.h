/* Taking over the finished trials of earlier sweeps. Those runs are only read: the new one gets its
 * own copy of each result, and so is whole by itself.
 *
 * A result is *stale* if anything that its trial depends on has changed; see cli/identity.h. */
#pragma once

#include "journal/record.h"
#include "journal/replay.h"
#include "spec/job.h"

/* Zero it to begin. */
struct gang_resume {
    struct gang_run **runs; /* open, so that their files stay where they are */
    size_t run_count;
    json_t *value_files; /* for each result in job->sweep->carried */
};

void gang_resume_close(struct gang_resume *resume);

/* Opens a sweep that is no longer running, and reads it to its end. */
struct gang_run *gang_resume_open(const char *name, struct gang_error *error);

/* Each of these fills job->sweep->carried. The first takes the results of the run that the user has
 * named, even stale ones, which it marks and warns of. The second takes those that are not stale,
 * from all sweeps with the job's name. */
int gang_resume_from_run(struct gang_resume *resume, struct gang_job *job,
                         const struct gang_run *earlier, bool retry_failed,
                         struct gang_error *error);
int gang_resume_unchanged(struct gang_resume *resume, struct gang_job *job, bool retry_failed,
                          struct gang_error *error);

int gang_resume_copy_values(const struct gang_job *job, const struct gang_resume *resume,
                            const struct gang_record *record, struct gang_error *error);
