/* What runs in our pods, none of which has any right on the API server. Each function is a whole
 * program, and returns its exit status, or -1.
 *
 *     client <--kubectl exec--> relay --+--> provider and coordinator <-- init, in each task's pod
 *                                       +--- replication log
 */
#pragma once

#include "engine/engine.h"

/* Runs the one that the command line names; see `run_program` in engine/type.h. */
int gang_pod_run_program(const struct gang_engine_type *type, int argc, char **argv,
                         struct gang_error *error);

/* The coordinator's pod. It waits so long for the upload, and at the end prints the run's summary,
 * which Kubernetes keeps as the pod's log. */
int gang_pod_coordinate(const struct gang_engine_type *type, int64_t timeout_ms,
                        struct gang_error *error);

/* Says "hello", with the pod's address; stores each "file", with a name, a length and then so many
 * bytes; and after the plan says "stored". */
int gang_pod_receive(struct gang_error *error);

/* Sends the replication log from `offset`, in "tape" messages of remote/json_stream.h, and passes
 * other lines to and from the provider. It answers the end of the replication log with "over", and
 * ends when the client says "bye".
 */
int gang_pod_relay(int64_t offset, bool waits, bool is_in_reader, struct gang_error *error);

/* A reader's first process; see client/reader.h. It ends once no program has used it for a while.
 */
int gang_pod_read(struct gang_error *error);

/* In a reader: says "hello", removes the run's folder from its volume, and says "removed". */
int gang_pod_remove(struct gang_error *error);

/* See witness.c. It gives up on a coordinator that is silent for `timeout_ms`. */
int gang_pod_witness(const char *provider, int64_t timeout_ms, struct gang_error *error);

struct gang_pod_init_setup {
    const char *provider; /* endpoints, with commas between: its first pod's, and its Service's */
    const char *role;
    int64_t timeout_ms; /* for the provider to open */
    int port;           /* as the agent's */
    bool stays;         /* in the container's working folder, whatever is shipped */
};

/* A task's pod. It fetches what was shipped, and then runs an agent for each slot that it is given.
 */
int gang_pod_init(const struct gang_pod_init_setup *setup, struct gang_error *error);

/* The engine in the coordinator's pod; see provider.c. It borrows the plan. */
extern const struct gang_slot_operations gang_provider_slots;
struct gang_engine *gang_provider_create(const struct gang_engine_type *type, const json_t *plan,
                                         const struct gang_key *secret, bool is_successor);

/* The rest are in container.c. */
int gang_pod_read_secret(struct gang_key *secret, struct gang_error *error);

/* A handler that exits. A container's first process gets only the signals that it handles. */
void gang_pod_quit(int signal);

/* Opens the file that a program locks, to keep the container's first process from ending. */
int gang_pod_open_users(void);
