/* What the knobs of tune/search.h mean for a job, and for the person who tunes it. */
#pragma once

#include "base/buffer.h"
#include "spec/job.h"
#include "tune/search.h"

/* Sets the search's CPUs, and fixes the knobs that the user has set. */
void gang_knobs_discover(const struct gang_job *job, struct gang_search *search);

void gang_knobs_apply(const int knobs[GANG_KNOBS], struct gang_job *job);

/* A new object with the keys of a job file that would set them. */
json_t *gang_knobs_describe(const int knobs[GANG_KNOBS], const struct gang_job *job);

/* Those on one line, as lines of YAML, and as flags for a file that is not in our format. */
void gang_knobs_spell(const json_t *keys, struct gang_buffer *out);
void gang_knobs_print(const json_t *keys);
void gang_knobs_print_flags(const json_t *keys);
