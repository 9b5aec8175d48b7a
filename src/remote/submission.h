/* What goes to a cluster that runs the job's coordinator too. */
#pragma once

#include "journal/record.h"
#include "spec/job.h"

struct gang_submission {
    json_t *artifacts;   /* as in staging/manifest.h, with digests; Gangline and the files are among
                            them */
    int replication_log; /* the record so far */
    int lock;            /* on the replica, so that nobody looks for the run before it is there */
};

/* The record becomes a replica. `needless` names files of Gangline's own that are not to be
 * shipped, and ends with NULL, or is that. */
int gang_submission_prepare(struct gang_submission *submission, const struct gang_job *job,
                            const struct gang_record *record, const char *const *needless,
                            struct gang_error *error);
void gang_submission_release(struct gang_submission *submission);

#define GANG_AUTO_SUBMISSION __attribute__((cleanup(gang_submission_release)))
