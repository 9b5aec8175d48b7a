/* A resolved job, whole, for a coordinator of the same build on another machine. It has the
 * variables' values, which may be secret, so it is never part of a record. */
#pragma once

#include "spec/job.h"

json_t *gang_job_serialize(const struct gang_job *job);
struct gang_job *gang_job_deserialize(const json_t *serialized);
