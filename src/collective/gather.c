#include "collective/gather.h"

#include "base/memory.h"
#include "collective/between_hosts.h"
#include "collective/within_host.h"

#include <sys/mman.h>

enum {
    ALIGNMENT = 64, /* TensorFlow copies a buffer that has less */
    HUGE_PAGE = 2 << 20,
    LEAST_MAPPED = 32 << 20 /* glibc maps so much anew each time, and every page is then a fault */
};

char *gang_gathered_allocate(struct gang_gathered *gathered, size_t count, enum gang_type type,
                             struct gang_error *error)
{
    size_t size = count * gang_types[type].size;
    *gathered = (struct gang_gathered){.count = count};
    bool is_huge = size >= LEAST_MAPPED;
    if (posix_memalign(&gathered->data, is_huge ? HUGE_PAGE : ALIGNMENT, GANG_MAX(size, 1)) != 0)
        gang_fail(error, "no memory to gather %s", gang_size_label((int64_t)size).text);
    else if (is_huge)
        madvise(gathered->data, size, MADV_HUGEPAGE);
    return gathered->data;
}

char *gang_gather_prepare(const struct gang_group *group, const struct gang_match *match,
                          struct gang_gathered *gathered, struct gang_error *error)
{
    enum gang_type type = match->parts[0].entry.type;
    size_t count = 0;
    for (int rank = 0; rank < group->size; rank++) {
        count += match->parts[rank].entry.count;
        group->offsets[rank + 1] = count * gang_types[type].size;
    }
    return gang_gathered_allocate(gathered, count, type, error);
}

int gang_gather_blocks(struct gang_group *group, char *data, struct gang_error *error)
{
    const size_t *offsets = group->offsets;
    if (gang_within_allgather(group, data, offsets, error) < 0 ||
        (gang_group_leads(group) && gang_between_allgather(group, data, offsets, error) < 0))
        return -1;
    for (int rank = 0; rank < group->size; rank++) {
        struct gang_view block =
            gang_view_flat(data + offsets[rank], offsets[rank + 1] - offsets[rank]);
        if (group->host_of[rank] != group->tcp.me &&
            gang_within_broadcast(group, 0, &block, error) < 0)
            return -1;
    }
    return 0;
}

int gang_gather_execute(struct gang_group *group, const struct gang_match *match,
                        const struct gang_operation *operation, struct gang_error *error)
{
    struct gang_view in = gang_view_inputs(operation);
    char *data = gang_gather_prepare(group, match, operation->gathered, error);
    if (!data)
        return -1;
    gang_view_read(&in, 0, data + group->offsets[group->rank], in.size);
    return gang_gather_blocks(group, data, error);
}
