/* The process that talks to YARN and HDFS for us, with Hadoop's own library: Client.java. It takes
 * the JSON lines of remote/json_stream.h, and answers each:
 *
 *     fit      as in engine/bridge_messages.def                       fits       with the id and
 * the place submit   run, job, artifacts, tape, payload          submitted find     id found place,
 * runs remove   place, id, run                              removed follow   place, id, run, part,
 * offset, waits, kill,  over       state, reason made_ms, start_ms caught_up
 *
 * While it follows a run it sends the replication log in "tape" messages, each with a part and a
 * size, and takes "kill", with at_once. It exits when the socket closes. */
#pragma once

#include "base/error.h"

/* Returns the socket, once the client has said "hello". */
int gang_java_client_start(struct gang_error *error);
