/* Keeping the trials of `gangline tune` from changing what the user has stored. */
#pragma once

#include "spec/job.h"

/* Has the job's writes to files discarded, and those to HDFS and to a pod's volumes refused. */
void gang_protect_files(struct gang_job *job);

/* Refuses a job whose command, variables or scripts name a remote store. Writes that go there
 * through another's client are out of our reach. */
int gang_protect_check_stores(const struct gang_job *job, struct gang_error *error);
