/* The ranks of a job, host by host, and the transports between them. */
#pragma once

#include "collective/reduce.h"
#include "collective/transport/nccl.h"
#include "collective/transport/shm.h"
#include "collective/transport/tcp.h"

/* What GANGLINE_TRANSPORT asks for. */
struct gang_transport_choice {
    bool shares_memory, wants_nccl;
};

/* Only the whole job's group uses NCCL. Process sets run on threads of their own, in any order, and
 * two communicators on one GPU can deadlock unless all ranks use them in the same order. */
struct gang_gpus {
    struct gang_nccl *nccl; /* NULL until an operation needs it */
    _Atomic bool has_passed_check;
    bool is_stuck;                        /* a kernel did not end when NCCL was aborted */
    bool has_explained;                   /* why an operation did not use NCCL */
    int64_t computing_time, waiting_time; /* in this round, by the gauges' clock */
};

struct gang_group {
    int rank, size;
    int *host_of;    /* by rank */
    int *by_host;    /* the ranks, host by host and in order on each */
    int *host_start; /* where each host's begin in that, and after the last, `size` */

    struct gang_agent_channel agent;
    struct gang_waiter waiter;
    struct gang_transport_choice choice;
    struct gang_shm shm;
    struct gang_tcp tcp; /* only a host's leader has connections */
    struct gang_gpus gpus;
    const struct gang_kernels *kernels;

    const void **sources;       /* room for a pointer for each rank */
    size_t *offsets;            /* and for where each one's block starts, and the last ends */
    struct gang_buffer scratch; /* for what is received and then reduced */
    struct gang_buffer fusion;  /* tensors made contiguous for the network */
    struct gang_buffer
        notices; /* the last round's, when they are not in the shared memory segment */
};

/* Joins the other ranks and connects to them. Outside a job it makes a group of one. Whether it
 * fails or not, gang_group_close must follow. */
int gang_group_open(struct gang_group *group, struct gang_error *error);

/* Where a rank listens, while a group forms. */
struct gang_doors {
    int network, local; /* the latter is -1 unless it shares memory */
    struct gang_label network_endpoint, local_endpoint;
};

int gang_doors_open(struct gang_doors *doors, const struct gang_group *world,
                    struct gang_error *error);
void gang_doors_close(struct gang_doors *doors);

/* Some of the world's ranks, which have told each other where they listen. */
struct gang_subset {
    const struct gang_group *world;
    uint64_t serial;  /* no two of one world have the same */
    const int *ranks; /* in order, with ours among them */
    json_t *members;  /* as the coordinator would list them */
    const struct gang_doors *doors;
};

int gang_group_open_subset(struct gang_group *group, const struct gang_subset *subset,
                           struct gang_error *error);

void gang_group_close(struct gang_group *group);

static inline bool gang_group_leads(const struct gang_group *group)
{
    return group->shm.me == 0;
}

static inline int gang_group_host_size(const struct gang_group *group, int host)
{
    return group->host_start[host + 1] - group->host_start[host];
}
