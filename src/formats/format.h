/* The formats that a job can be written in. Each one lowers its file to a plain Job, so nothing
 * below cli/ knows where a job came from. To add a format, write a struct gang_format in a folder
 * of its own, and list it in registry.c. */
#pragma once

#include "base/arguments.h"
#include "spec/field.h"

/* One job's way from the command line to a resolved Job. The caller sets the first two members. */
struct gang_job_source {
    const struct gang_arguments *arguments;
    bool is_to_run; /* false for `plan` */

    const struct gang_format *format; /* NULL for Gangline's own */
    json_t *notes; /* an object, in which the format keeps what its later steps need */
};

/* A format has either the first pair of operations or the second. The rest are optional. */
struct gang_format {
    /* For a format that is not YAML: it knows its job by the flags or by the first operand. */
    bool (*claims_arguments)(const struct gang_arguments *arguments);
    int (*read_arguments)(struct gang_job_source *source, struct gang_job *job,
                          struct gang_error *error);

    /* For one that is YAML. `top` is a cursor at the file's top level, and holds the job. */
    bool (*claims_documents)(const struct gang_node *documents);
    int (*read_documents)(struct gang_job_source *source, struct gang_cursor *top,
                          const struct gang_node *documents);

    /* Is shown each file that does not parse as YAML, and may replace the cursor's error. */
    void (*explain_syntax)(const struct gang_cursor *cursor, const char *text);

    /* Runs when the flags have been applied. They may have added a role or changed the engine. */
    int (*before_resolve)(const struct gang_job_source *source, struct gang_job *job,
                          struct gang_error *error);

    /* Runs when each role has inherited the job's settings, and the empty roles are gone. */
    void (*after_resolve)(const struct gang_job_source *source, struct gang_job *job);
};

/* Reads the job from the file that the arguments name or imply, in whichever format claims it. It
 * reads none if they name no file and `has_command` says that they give a command instead. */
int gang_job_source_read(struct gang_job_source *source, struct gang_job *job, bool has_command,
                         struct gang_error *error);

/* Calls gang_job_resolve, with the format's own steps around it. */
int gang_job_source_resolve(const struct gang_job_source *source, struct gang_job *job,
                            struct gang_error *error);

void gang_job_source_free(struct gang_job_source *source);

#define GANG_AUTO_JOB_SOURCE __attribute__((cleanup(gang_job_source_free)))
