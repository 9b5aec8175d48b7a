#include "collective/group.h"

#include "base/json.h"
#include "base/memory.h"
#include "base/socket.h"
#include "collective/connect.h"
#include "collective/transports.h"

#include <string.h>

static int allocate(struct gang_group *group, struct gang_error *error)
{
    size_t size = (size_t)group->size;
    group->host_of = calloc(size, sizeof(int));
    group->by_host = calloc(size, sizeof(int));
    group->host_start = calloc(size + 1, sizeof(int));
    group->sources = calloc(size, sizeof *group->sources);
    group->offsets = calloc(size + 1, sizeof *group->offsets);
    group->tcp.peers = calloc(size, sizeof *group->tcp.peers);
    if (!group->host_of || !group->by_host || !group->host_start || !group->sources ||
        !group->offsets || !group->tcp.peers)
        return gang_fail(error, "out of memory");
    return 0;
}

/* Derives the rest from host_of, in which hosts are numbered in the order of their first ranks. */
static void arrange(struct gang_group *group)
{
    int placed = 0;
    for (int host = 0; placed < group->size; host++) {
        for (int rank = 0; rank < group->size; rank++) {
            if (group->host_of[rank] != host)
                continue;
            if (rank == group->rank)
                group->shm.me = placed - group->host_start[host];
            group->by_host[placed++] = rank;
        }
        group->host_start[host + 1] = placed;
        group->tcp.peers[host] =
            (struct gang_peer){.fd = -1, .rank = group->by_host[group->host_start[host]]};
        group->tcp.count++;
    }
    group->tcp.me = group->host_of[group->rank];
    group->shm.count = gang_group_host_size(group, group->tcp.me);
    group->shm.ranks = group->by_host + group->host_start[group->tcp.me];
    group->shm.waiter = group->tcp.waiter = &group->waiter;
}

/* Ranks share a shared memory segment if the coordinator saw them on one host, and each offers a
 * local socket. */
static int find_hosts(struct gang_group *group, const json_t *members, int most_hosts,
                      struct gang_error *error)
{
    GANG_AUTO_FREE int *known =
        calloc((size_t)most_hosts, sizeof(int)); /* a host's number plus 1 */
    if (!known)
        return gang_fail(error, "out of memory");
    int count = 0;
    for (int rank = 0; rank < group->size; rank++) {
        const json_t *member = json_array_get(members, (size_t)rank);
        size_t seen = (size_t)json_integer_value(json_array_get(member, GANG_MEMBER_HOST));
        bool shares = *gang_json_text_at(member, GANG_MEMBER_LOCAL) && seen < (size_t)most_hosts;
        group->host_of[rank] = shares && known[seen] ? known[seen] - 1 : count++;
        if (shares)
            known[seen] = group->host_of[rank] + 1;
    }
    return 0;
}

static void describe_joining(void *subject, char *text, size_t size, struct gang_list *missing)
{
    snprintf(text, size, "init");
}

int gang_doors_open(struct gang_doors *doors, const struct gang_group *world,
                    struct gang_error *error)
{
    const char *address = world->agent.address.text;
    *doors = (struct gang_doors){-1, -1};
    int port = 0;
    if ((doors->network = gang_socket_listen(address, &port, error)) < 0 ||
        (world->choice.shares_memory &&
         (doors->local = gang_socket_listen_local(&doors->local_endpoint, error)) < 0))
        return -1;
    doors->network_endpoint = gang_endpoint(address, port);
    return 0;
}

void gang_doors_close(struct gang_doors *doors)
{
    gang_close_at(&doors->network);
    gang_close_at(&doors->local);
}

static int meet(struct gang_group *group, int most_hosts, const struct gang_doors *doors,
                struct gang_error *error)
{
    if (allocate(group, error) < 0 ||
        find_hosts(group, group->waiter.members, most_hosts, error) < 0)
        return -1;
    arrange(group);
    return gang_group_connect(group, doors->network, doors->local, error);
}

static int stand_alone(struct gang_group *group, struct gang_error *error)
{
    group->size = 1;
    if (allocate(group, error) < 0)
        return -1;
    gang_agent_channel_close(&group->agent);
    arrange(group);
    return 0;
}

static int check_nccl_allowed(const struct gang_group *group, struct gang_error *error)
{
    if (group->choice.wants_nccl && group->tcp.count > 1 && group->agent.encrypts)
        return gang_fail(
            error, "NCCL does not encrypt, and this job's ranks are connected as on several hosts; "
                   "set \"encrypt: false\" (--encrypt=false) if you trust the network "
                   "between them, or take nccl out of GANGLINE_TRANSPORT");
    return 0;
}

static int join(struct gang_group *group, struct gang_error *error)
{
    struct gang_agent_channel *agent = &group->agent;
    __attribute__((cleanup(gang_doors_close))) struct gang_doors doors;
    group->waiter.describe = describe_joining;
    if (gang_doors_open(&doors, group, error) < 0)
        return -1;
    json_t *request = GANG_MESSAGE(join, .network = doors.network_endpoint.text,
                                   .local = doors.local_endpoint.text);
    if (gang_agent_channel_send(agent, request, NULL, 0, error) < 0 ||
        gang_waiter_await_members(&group->waiter, error) < 0)
        return -1;
    /* An elastic job may have fewer ranks than it began with, and in another order. */
    group->rank = group->waiter.own_rank;
    group->size = (int)json_array_size(group->waiter.members);
    if (group->size > agent->size || group->rank < 0 || group->rank >= group->size)
        return gang_fail(error, "the coordinator lists other ranks than the agent");
    if (meet(group, agent->size, &doors, error) < 0 || check_nccl_allowed(group, error) < 0)
        return -1;
    return gang_transports_report(group, error);
}

static const struct gang_group closed = {.agent = {.channel.fd = -1, .size = 1}};

int gang_group_open(struct gang_group *group, struct gang_error *error)
{
    *group = closed;
    group->kernels = gang_kernels_choose();
    if (gang_agent_channel_is_offered() && gang_agent_channel_open(&group->agent, error) < 0)
        return -1;
    if (group->agent.rank < 0)
        return gang_fail(error, "this task is a service, so it has no rank and takes no part in "
                                "collectives; set \"service: false\" on its role if it should");
    if (gang_transports_choose(&group->choice, error) < 0 ||
        gang_waiter_open(&group->waiter, &group->agent, error) < 0)
        return -1;
    return (group->agent.size > 1 ? join : stand_alone)(group, error);
}

/* It has a channel of its own, only to hear who has gone. */
int gang_group_open_subset(struct gang_group *group, const struct gang_subset *subset,
                           struct gang_error *error)
{
    const struct gang_group *world = subset->world;
    struct gang_agent_channel *agent = &group->agent;
    struct gang_waiter *waiter = &group->waiter;
    size_t size = json_array_size(subset->members);
    *group = closed;
    group->kernels = world->kernels;
    if (size > 1 && (gang_agent_channel_open(agent, error) < 0 ||
                     gang_agent_channel_send(agent, GANG_MESSAGE(listen), NULL, 0, error) < 0))
        return -1;
    while (subset->ranks[group->rank] != world->rank)
        group->rank++;
    agent->rank = group->rank;
    agent->size = group->size = (int)size;
    agent->stall_ms = world->agent.stall_ms;
    agent->key = gang_key_derive(&world->agent.key, &subset->serial, sizeof subset->serial);
    if (gang_waiter_open(waiter, agent, error) < 0)
        return -1;
    waiter->describe = describe_joining;
    waiter->warning_ms = world->waiter.warning_ms;
    waiter->members = json_incref(subset->members);
    waiter->generation = world->waiter.generation;
    waiter->world_ranks = calloc(size, sizeof(int));
    if (!waiter->members || !waiter->world_ranks)
        return gang_fail_memory(error);
    memcpy(waiter->world_ranks, subset->ranks, size * sizeof(int));
    if (size <= 1)
        return stand_alone(group, error);
    return meet(group, world->size, subset->doors, error);
}

void gang_group_close(struct gang_group *group)
{
    gang_agent_channel_close(&group->agent);
    gang_transports_close(group);
    gang_waiter_close(&group->waiter);
    gang_buffer_free(&group->scratch);
    gang_buffer_free(&group->fusion);
    gang_buffer_free(&group->notices);
    free(group->offsets);
    free(group->sources);
    free(group->host_start);
    free(group->by_host);
    free(group->host_of);
}
