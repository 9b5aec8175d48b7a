/* Gangline's own job format, gangline.yaml. */
#pragma once

#include "spec/field.h"

extern const struct gang_field gang_job_fields[];
extern const struct gang_field gang_role_fields[];
extern const struct gang_field gang_timeout_fields[];

int gang_job_read_file(struct gang_job *job, const char *path, struct gang_error *error);

/* Reads a job that `caller`, such as "gangline.run", has written to a descriptor. */
int gang_job_read_call(struct gang_job *job, const char *caller, int fd, struct gang_error *error);
