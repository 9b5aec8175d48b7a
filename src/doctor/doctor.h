/* The doctor: it compares what a job asked for with what happened. See docs/doctor.md. */
#pragma once

#include "doctor/run_stats.h"

/* A new array of {code, serious, message, evidence[], fix}, with the serious ones first. */
json_t *gang_doctor_examine(const struct gang_run_stats *stats);

/* A new array with each task's use, host by host. */
json_t *gang_doctor_describe_tasks(const struct gang_run_stats *stats);
