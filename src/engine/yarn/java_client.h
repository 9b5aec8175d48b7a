/* The process that talks to YARN and HDFS for us, with Hadoop's own library: Client.java. It takes
 * the JSON lines of remote/json_stream.h, and answers each request:
 *
 *   - "fit", as in engine/bridge_messages.def. The answer is "fits", with the id and the place.
 *   - "submit", with run, job, artifacts, log and payload. The answer is "submitted".
 *   - "find", with an id. The answer is "found", with place and runs.
 *   - "fetch", with place, id, run, digests and the folder `into`. The answer is "fetched".
 *   - "remove", with place, id and run. The answer is "removed".
 *   - "follow", with place, id, run, part, offset, waits, kill, made_ms and start_ms. The answer is
 *     "over", with state and reason, or "caught_up".
 *
 * While it follows a run it sends the replication log in "log" messages, each with a part and a
 * size, and takes "kill", with at_once, and "answer", with a line. It exits when the socket closes.
 */
#pragma once

#include "base/error.h"

/* Returns the socket, once the client has said "hello". */
int gang_java_client_start(struct gang_error *error);
