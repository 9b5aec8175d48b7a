/* What a job takes with it to machines that lack it. */
#pragma once

#include "spec/job.h"

/* Names in a task's folder. */
#define GANG_SHIPPED_PACKAGE "__gangline__"
#define GANG_SHIPPED_FILES "__files__.tar.gz"
#define GANG_SHIPPED_PYTHON "__python__"

/* By this an engine tells an agent where the packed environment lies. */
#define GANG_PACKED_VARIABLE "GANGLINE_PACKED"

/* A new object, or NULL:
 *
 *     files    from each name in the task's folder to a file here: the job's `files`, and the
 *              scripts that its commands name, with their modules
 *     artifacts  what travels by itself: {name, path, is_archive, is_remote, place}; only a job
 *              on YARN has remote ones
 */
json_t *gang_staging_manifest(const struct gang_job *job, struct gang_error *error);

/* Fails for a URL that the job's engine cannot fetch. */
int gang_staging_check_reach(const struct gang_job *job, const char *path,
                             struct gang_error *error);

/* The folder of Gangline's Python package, for an executable in `bin`, which is either the
 * package's own or that of its environment. A new string; NULL if only the C parts are installed.
 */
char *gang_staging_find_package(const char *bin);

/* Gangline itself as such `files`: its Python package if it has one, which holds the rest. */
json_t *gang_staging_of_gangline(struct gang_error *error);
