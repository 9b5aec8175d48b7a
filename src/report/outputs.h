/* What a run's last lines say of the files that its tasks wrote. */
#pragma once

#include "journal/replay.h"

/* Appends how much was kept and how to fetch it, to follow a sentence; or nothing, if none was. */
void gang_outputs_describe(const struct gang_run *run, struct gang_buffer *out);

/* Warns of each entry of the job's `outputs` that no file of a successful run has matched. */
void gang_outputs_warn_of_unmatched(const struct gang_run *run);
