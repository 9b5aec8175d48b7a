/* The process that reads and writes a job's `store`, where no engine does. The static executable
 * can load neither libcurl nor Python, so the helper is gangline-data for a path or HDFS, and
 * Python with fsspec for any other URL. Credentials reach it through its socket, and not its
 * command line.
 *
 *     STORE/RUN/format           "gangline store 1"
 *     STORE/RUN/outputs/DIGEST   see journal/outputs.h
 */
#pragma once

#include "remote/json_stream.h"

#include <stdbool.h>
#include <sys/types.h>

struct gang_store_helper {
    struct gang_json_stream stream;
    pid_t pid;
};

/* Starts one, and sends it "open", whose answer is for the caller to receive. */
int gang_store_helper_start(struct gang_store_helper *helper, const char *url,
                            struct gang_error *error);

/* The same, but the helper is Python's for any URL. Only that one can "fetch". */
int gang_store_helper_start_fsspec(struct gang_store_helper *helper, const char *url,
                                   struct gang_error *error);

/* Returns 0 for "done", or -1 with the helper's reason. `is_lasting` may be NULL. */
int gang_store_helper_read_answer(json_t *answer, bool *is_lasting, struct gang_error *error);

/* These block. `ask` takes over the request. */
int gang_store_helper_receive(struct gang_store_helper *helper, struct gang_error *error);
int gang_store_helper_ask(struct gang_store_helper *helper, json_t *request,
                          struct gang_error *error);

void gang_store_helper_stop(struct gang_store_helper *helper);

#define GANG_NO_STORE_HELPER {.stream.fd = -1}
#define GANG_AUTO_STORE_HELPER __attribute__((cleanup(gang_store_helper_stop)))
