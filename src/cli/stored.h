/* A run's outputs where they are kept: in the store that its job named, or else with its engine. */
#pragma once

#include "journal/record.h"
#include "journal/replay.h"
#include "spec/job.h"

/* Before the run starts: fails if the job's store is one that this machine must write, and cannot.
 */
int gang_cli_prepare_store(const struct gang_job *job, const struct gang_record *record,
                           struct gang_error *error);

/* Brings the content with these digests, which are the keys of an object, into the run's folder. */
int gang_cli_fetch_outputs(const struct gang_run *run, const json_t *digests,
                           struct gang_error *error);

/* Removes the run from a store that its engine does not see to. */
int gang_cli_remove_from_store(const struct gang_run *run, struct gang_error *error);
