/* What a sweep's trials depend on, for resuming to compare.
 *
 * It is kept in *parts*: a JSON object from a name for people, such as "the variable LR", to a
 * digest, or to null for what cannot be fingerprinted. A sweep has parts that all of its trials
 * share, and a trial may have some of its own. python/gangline/_client/resume/identity.py gives a
 * function's. */
#pragma once

#include "spec/job.h"

/* Adds the job's parts to its sweep: the variables, files, environment, command and scripts. */
void gang_identity_complete(struct gang_job *job);

/* Adds to the object `changes`, as keys, the name of each part that differs or is not known. */
void gang_identity_compare(json_t *before, json_t *now, json_t *changes);

/* The same for `imported`: the digests of files by their paths, to be compared with those files.
 * The object `cache` keeps the digests from one call to the next. */
void gang_identity_compare_files(json_t *imported, json_t *cache, json_t *changes);
