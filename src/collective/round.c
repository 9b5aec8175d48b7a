#include "collective/round.h"

#include "base/memory.h"
#include "collective/within_host.h"

#include <string.h>

/* Between two ranks, the size up to which riding in the notice beats a transfer of its own. */
enum {
    SHM_DATA_LIMIT = 16 << 10,
    TCP_DATA_LIMIT = 128 << 10,
    LEAST_DATA_LIMIT = 64
};

/* Between hosts the notices travel in one buffer, behind their total length. */
enum {
    PREFIX = sizeof(uint64_t)
};

size_t gang_round_data_limit(const struct gang_group *group)
{
    /* With more ranks, each receives more copies, while a transfer of its own stays as cheap. */
    size_t others = (size_t)GANG_MAX(group->size - 1, 1);
    size_t limit =
        group->tcp.count > 1 ? TCP_DATA_LIMIT / (others * others) : SHM_DATA_LIMIT / others;
    return GANG_MAX(limit, (size_t)LEAST_DATA_LIMIT);
}

struct gang_notice *gang_round_begin(struct gang_group *group, struct gang_error *error)
{
    struct gang_buffer *all = &group->notices;
    gang_buffer_clear(all);
    if (!gang_buffer_reserve(all, PREFIX + GANG_PAGE_SIZE)) {
        gang_fail(error, "out of memory");
        return NULL;
    }
    all->size = PREFIX;
    void *room = group->shm.count > 1 ? gang_shm_mine(&group->shm) : all->data + PREFIX;
    struct gang_notice *notice = room;
    *notice = (struct gang_notice){sizeof *notice, group->rank};
    return notice;
}

static const struct gang_notice *notice_at(const struct gang_buffer *all, size_t offset)
{
    return (const struct gang_notice *)(all->data + offset);
}

/* Checks what a peer sent, so that nothing later has to. */
static int check_notices(const struct gang_group *group, size_t offset, int count,
                         struct gang_error *error)
{
    const struct gang_buffer *all = &group->notices;
    for (; count > 0 && all->size - offset >= sizeof(struct gang_notice); count--) {
        const struct gang_notice *notice = notice_at(all, offset);
        if (notice->size < sizeof *notice || notice->size > all->size - offset ||
            notice->size != gang_padded(notice->size) || notice->rank < 0 ||
            notice->rank >= group->size)
            break;
        offset += notice->size;
    }
    return count == 0 && offset == all->size ? 0 : gang_fail(error, "a peer's notice is damaged");
}

static int count_ranks(const struct gang_group *group, int first_distance, int hosts)
{
    int ranks = 0;
    for (int i = 0; i < hosts; i++)
        ranks += gang_group_host_size(group, gang_tcp_host(&group->tcp, first_distance + i));
    return ranks;
}

/* Sends the notices of the first `hosts` hosts that we have back by `distance`, and appends as many
 * from that far ahead. */
static int swap_notices(struct gang_group *group, int distance, int hosts, struct gang_error *error)
{
    struct gang_tcp *tcp = &group->tcp;
    struct gang_buffer *all = &group->notices;
    size_t end = PREFIX;
    for (int left = count_ranks(group, 0, hosts); left > 0; left--)
        end += notice_at(all, end)->size;
    memcpy(all->data, &(uint64_t){end - PREFIX}, PREFIX);

    uint64_t length;
    struct gang_flow out = {gang_tcp_host(tcp, -distance), all->data, end};
    struct gang_flow in = {gang_tcp_host(tcp, distance), (char *)&length, PREFIX};
    while (!gang_flow_is_done(&in))
        if (gang_tcp_advance(tcp, &out, &in, error) < 0)
            return -1;

    int coming = count_ranks(group, distance, hosts);
    if (length > (uint64_t)coming * GANG_PAGE_SIZE)
        return gang_fail(error, "a peer's notice is damaged");
    in = (struct gang_flow){in.host, gang_buffer_reserve(all, length), length};
    if (!in.bytes)
        return gang_fail(error, "out of memory");
    out.bytes = all->data; /* which may have moved */
    if (gang_tcp_transfer(tcp, out, in, error) < 0)
        return -1;
    all->size += length;
    return check_notices(group, all->size - length, coming, error);
}

/* Bruck's all-gather: the hosts whose notices we have double with each step. */
static int gather_on_leader(struct gang_group *group, struct gang_error *error)
{
    struct gang_buffer *all = &group->notices;
    for (int local = 0; group->shm.count > 1 && local < group->shm.count; local++) {
        const struct gang_notice *notice = (const void *)gang_shm_theirs(&group->shm, local);
        gang_buffer_append(all, notice, notice->size);
    }
    if (group->shm.count == 1)
        all->size += notice_at(all, PREFIX)->size;
    if (all->failed)
        return gang_fail(error, "out of memory");
    for (int distance = 1; distance < group->tcp.count; distance *= 2)
        if (swap_notices(group, distance, GANG_MIN(distance, group->tcp.count - distance), error) <
            0)
            return -1;
    memcpy(all->data, &(uint64_t){all->size}, PREFIX);
    return 0;
}

/* The first page tells how long the whole is. */
static int share_from_leader(struct gang_group *group, struct gang_error *error)
{
    struct gang_shm *shm = &group->shm;
    struct gang_buffer *all = &group->notices;
    if (gang_group_leads(group))
        memcpy(gang_shm_mine(shm), all->data, GANG_MIN(all->size, (size_t)GANG_PAGE_SIZE));
    if (gang_shm_sync(shm, error) < 0)
        return -1;
    uint64_t total;
    memcpy(&total, gang_shm_theirs(shm, 0), PREFIX);
    size_t first = GANG_MIN(total, (size_t)GANG_PAGE_SIZE);
    if (!gang_group_leads(group)) {
        gang_buffer_clear(all);
        if (!gang_buffer_reserve(all, total))
            return gang_fail(error, "out of memory");
        memcpy(all->data, gang_shm_theirs(shm, 0), first);
        all->size = total;
    }
    struct gang_view rest = gang_view_flat(all->data + first, total - first);
    return gang_within_broadcast(group, 0, &rest, error);
}

int gang_round_exchange(struct gang_group *group, const struct gang_notice **notices,
                        struct gang_error *error)
{
    struct gang_shm *shm = &group->shm;
    group->waiter.round++;
    if (shm->count > 1 && gang_shm_sync(shm, error) < 0)
        return -1;
    if (shm->count > 1 && group->tcp.count == 1) {
        for (int rank = 0; rank < group->size; rank++)
            notices[rank] = (const void *)gang_shm_theirs(shm, rank);
        return 0;
    }

    if ((gang_group_leads(group) && gather_on_leader(group, error) < 0) ||
        (shm->count > 1 && share_from_leader(group, error) < 0))
        return -1;
    const struct gang_buffer *all = &group->notices;
    memset(notices, 0, (size_t)group->size * sizeof *notices);
    for (size_t offset = PREFIX; offset < all->size; offset += notice_at(all, offset)->size) {
        const struct gang_notice *notice = notice_at(all, offset);
        if (notices[notice->rank])
            return gang_fail(error, "a peer's notice is damaged");
        notices[notice->rank] = notice;
    }
    return 0;
}
