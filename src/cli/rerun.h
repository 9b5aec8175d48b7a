/* `gangline run --resume`: running an earlier run's job again, from its last snapshot. */
#pragma once

#include "cli/command.h"
#include "journal/record.h"
#include "spec/job.h"

/* For a new run: chooses its folder for snapshots, and notes its command line in the run's folder.
 * The values of variables may be secret, and are left out. */
void gang_rerun_provide(struct gang_job *job, bool is_local, const struct gang_record *record,
                        const struct gang_arguments *arguments);

/* Opens a run that has ended without success, and reads it to its end. */
struct gang_run *gang_rerun_open(const char *name, struct gang_error *error);

/* A new array of the earlier run's arguments, with the options of `given` after its own. It also
 * changes to the folder in which that run was started. */
json_t *gang_rerun_words(const struct gang_run *earlier, const struct gang_arguments *given,
                         struct gang_error *error);

/* Has the job take the earlier run's last snapshot along. */
int gang_rerun_take_snapshot(struct gang_job *job, const struct gang_run *earlier,
                             struct gang_error *error);
