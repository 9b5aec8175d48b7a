/* Giving local tasks what a cluster's would be shipped: archives unpacked, and files by other
 * names. */
#pragma once

#include "spec/job.h"

/* Unpacks the job's archives, and names a packed environment to the agents. Returns
 * the staging manifest, as in staging/manifest.h, with each artifact's "folder"; or NULL. */
json_t *gang_local_unpack(const struct gang_job *job, struct gang_error *error);

/* Makes a folder for the tasks to run in, with copies of those files, and links to the archives. */
int gang_local_lay_out(const json_t *staging, const char *folder, struct gang_error *error);
