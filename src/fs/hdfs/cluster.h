/* From a path's scheme and authority to a cluster: its NameNodes' HTTP addresses, and who we are
 * there. A cluster is shared by all threads, and lasts as long as the process. */
#pragma once

#include "fs/hdfs/http.h"

#include <jansson.h>
#include <stdatomic.h>

enum {
    GANG_MOST_NAMENODES = 32,
    GANG_MOST_IDLE_CLIENTS = 8,
};

/* An HTTP address at which a NameNode or a Router is, or may be. */
struct gang_namenode {
    char *address;        /* host:port */
    char *rpc_address;    /* likewise, or "" if it is not known */
    atomic_bool is_guess; /* the site files do not give it, and the server has not confirmed it */
    bool is_customary;    /* for that RPC port, so that it is taken if the server does not tell */
    _Atomic int64_t active_until_ms; /* it need not be asked for its state until then */
};

struct gang_cluster {
    struct gang_cluster *next;
    char *key;      /* all that it was made from */
    char *url;      /* scheme://authority */
    json_t *mounts; /* as in mounts.h, or NULL */
    struct gang_namenode namenodes[GANG_MOST_NAMENODES];
    int namenode_count;
    atomic_int active; /* the one to ask first */
    bool uses_tls;
    bool uses_host_names;  /* for DataNodes, in place of their addresses */
    char datanode_port[8]; /* of their data transfer protocol */
    bool allows_direct;    /* reading from DataNodes by their own protocol */
    atomic_bool uses_kerberos;
    int64_t timeout_ms;
    bool wants_trash; /* whatever the NameNode's own setting is */
    char *user;
    char *proxied_user;              /* whom `user` acts for, or NULL */
    int64_t block_size, replication; /* of new files, or 0 to leave them to the cluster */
    int umask;                       /* WebHDFS leaves it to the client */

    /* These are reached through the functions below. */
    char *token;
    json_t *shunned;   /* from a DataNode's name to the time until which it is */
    json_t *addresses; /* from a DataNode's name to its IP address */
    int64_t addresses_time;
    struct gang_http *idle[GANG_MOST_IDLE_CLIENTS];
    int idle_count;
};

/* Where a path leads, past any mount table of the client's. */
struct gang_hdfs_path {
    struct gang_cluster *cluster;
    char *inner;            /* from the cluster's root, with no "." or ".." */
    bool is_in_mount_table; /* it is a mount point, or a folder above one */
    json_t *mounted; /* the names that the table puts into this folder, as keys; NULL if none */
    bool is_virtual; /* the folder is in the table alone, so `cluster` must not be asked */
};

int gang_hdfs_path_parse(struct gang_hdfs_path *path, const char *text, struct gang_error *error);
void gang_hdfs_path_free(struct gang_hdfs_path *path);

#define GANG_AUTO_HDFS_PATH __attribute__((cleanup(gang_hdfs_path_free)))

/* A client that may still be connected to the NameNode, to be given back after one call. */
struct gang_http *gang_cluster_borrow(struct gang_cluster *cluster, struct gang_error *error);
void gang_cluster_give_back(struct gang_cluster *cluster, struct gang_http *http);

/* A copy of the delegation token, or NULL if there is none. */
char *gang_cluster_token(struct gang_cluster *cluster);
void gang_cluster_set_token(struct gang_cluster *cluster, const char *token);

/* For a while, a DataNode that failed one thread is tried last by all. */
void gang_cluster_shun(struct gang_cluster *cluster, const char *datanode);
bool gang_cluster_shuns(struct gang_cluster *cluster, const char *datanode);

/* The DataNodes' addresses by name, which are kept for a minute. It takes the object over. */
void gang_cluster_keep_addresses(struct gang_cluster *cluster, json_t *addresses);
bool gang_cluster_recall_address(struct gang_cluster *cluster, const char *name, char *address,
                                 size_t room);
