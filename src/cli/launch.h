/* What `run` and `sweep` share: starting a job's coordinator, and following the run's folder. */
#pragma once

#include "base/cause.h"
#include "cli/command.h"
#include "cli/resume.h"
#include "spec/job.h"

extern const struct gang_option gang_launch_options[];

/* Calls `command`, and passes its error on to a program that waits for a report. */
int gang_launch_for_caller(int (*command)(const struct gang_arguments *, struct gang_error *),
                           const struct gang_arguments *arguments, struct gang_error *error);

/* Returns the exit status. `resume` has what a sweep takes over, or is NULL. */
int gang_launch_job(struct gang_job *job, const struct gang_resume *resume,
                    const struct gang_arguments *arguments, struct gang_error *error);

/* A job that a subcommand runs for its own ends. Its output is not shown, unless it fails. */
struct gang_internal_job {
    /* Gets each event, and returns true to have the run killed. May be NULL. */
    bool (*watch)(void *owner, const struct gang_run *run, const json_t *event);
    void *owner;

    json_t *status;        /* the final one, for the caller to release; NULL if it never began */
    enum gang_cause cause; /* of its end */
    bool was_cut;          /* because `watch` said so */
    int interruption;      /* the signal that we got, or 0 */
};

int gang_launch_internal(struct gang_job *job, struct gang_internal_job *internal,
                         struct gang_error *error);
