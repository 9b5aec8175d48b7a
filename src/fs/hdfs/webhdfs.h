/* WebHDFS's operations. A call goes to whichever NameNode is active, and waits out a failover. */
#pragma once

#include "base/units.h"
#include "fs/hdfs/cluster.h"

struct gang_webhdfs_call {
    const char *method;
    const char *op;
    const char *parameters[13];  /* each name and its value, or NULL for none; up to a NULL name */
    const char *datanode_offset; /* the DataNode gets it in place of "offset"; or NULL */
};

/* A number, and permission bits, as a parameter's value. */
struct gang_label gang_webhdfs_number(uint64_t number);
struct gang_label gang_webhdfs_mode(int mode);

/* The DataNodes that have failed a call, for its next try to avoid. All zeroes is none. */
struct gang_detour {
    struct gang_buffer excluded;
    int tries;
};

/* Adds a DataNode's host:port, and returns whether another try is worth while. */
bool gang_detour_avoid(struct gang_detour *detour, struct gang_cluster *cluster,
                       const char *datanode);

/* The value for "excludedatanodes", or NULL; borrowed until the detour changes. */
const char *gang_detour_text(struct gang_detour *detour);
void gang_detour_free(struct gang_detour *detour);

#define GANG_AUTO_DETOUR __attribute__((cleanup(gang_detour_free)))

/* The answer, which is an empty object if it had no body; or NULL. GANG_ERROR_ARGUMENT may mean
 * that the server does not know the operation. */
json_t *gang_webhdfs_ask(const struct gang_hdfs_path *path, const struct gang_webhdfs_call *call,
                         struct gang_error *error);

/* Asks the NameNode where to send a call that carries data, and begins it there with `http`. It
 * sets `datanode` to the host and port that it went to. */
int gang_webhdfs_begin(const struct gang_hdfs_path *path, const struct gang_webhdfs_call *call,
                       struct gang_http *http, char datanode[256], struct gang_error *error);

/* Waits for a DataNode's answer, and fails with its reason unless that is a success. */
int gang_webhdfs_check(struct gang_http *http, struct gang_error *error);
