/* Gangline's own job format, gangline.yaml. */
#pragma once

#include "base/buffer.h"
#include "spec/field.h"

extern const struct gang_field gang_job_fields[];
extern const struct gang_field gang_role_fields[];
extern const struct gang_field gang_timeout_fields[];

/* The file that is read when none is named: gangline.yaml or gangline.yml, here. Or NULL. */
const char *gang_job_file_find_default(void);

/* Reads the bytes of a job file, up to the limit on YAML. Errors call the file `name`. */
int gang_job_file_load(const char *path, const char *name, struct gang_buffer *text,
                       struct gang_error *error);

/* Reads a parsed file into the job of `top`, a cursor at the file's top level. */
int gang_job_read_documents(struct gang_cursor *top, const struct gang_node *documents);

/* Reads a job that `caller`, such as "gangline.run", has written to a descriptor. */
int gang_job_read_call(struct gang_job *job, const char *caller, int fd, struct gang_error *error);
