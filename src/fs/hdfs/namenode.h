/* What a NameNode, or a Router, tells on its HTTP port besides WebHDFS. */
#pragma once

#include "fs/hdfs/cluster.h"

#include <netdb.h>

/* Whether an HTTP address that was guessed belongs to the RPC address that it was guessed from.
 * Returns 1, or else fills the error: with 0 if it does not, and -1 if nothing answers there. */
int gang_namenode_confirm(const struct gang_cluster *cluster, struct gang_namenode *namenode,
                          struct gang_http *http, struct gang_error *error);

/* Returns 0 for a standby or an observer, else 1; or -1 if nothing answers. An observer would
 * answer WebHDFS itself, from a namespace that may be minutes old. */
int gang_namenode_is_active(const struct gang_cluster *cluster, struct gang_namenode *namenode,
                            struct gang_http *http, struct gang_error *error);

/* Sets `address` to the IP address of a DataNode, given as host:port. If the name does not resolve
 * here it asks the NameNode, and returns whether that knew. At worst `address` is the name. */
bool gang_namenode_find_datanode(struct gang_cluster *cluster, const char *datanode,
                                 char address[NI_MAXHOST]);
