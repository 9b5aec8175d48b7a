#include "data/locality.h"

#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/same_files.h"
#include "task/kvs.h"

#include <string.h>

enum {
    MOST_FILES = 1000, /* each takes a call to the NameNode */
    MOST_BLOCKS = 50000,
};

struct block {
    struct gang_span rest; /* what has not been dealt */
    const json_t *hosts;
};

struct dealing {
    const json_t *ranks; /* [name, address] of each */
    size_t count;
    uint64_t *quotas; /* the bytes that each is still to get */
    json_t *spans;    /* for each rank, an array of [file, begin, end] */
};

/* Hadoop and the engine may not agree on whether a name has its domain. */
static bool is_same_host(const char *one, const char *other)
{
    size_t length = GANG_MIN(strlen(one), strlen(other));
    bool is_address = !one[strspn(one, "0123456789.")];
    return length && strncasecmp(one, other, length) == 0 &&
           (one[length] == other[length] || (!is_address && one[length] + other[length] == '.'));
}

static bool stores(const json_t *rank, const struct block *block)
{
    for (size_t i = 0; i < json_array_size(block->hosts); i++)
        for (size_t j = 0; j < json_array_size(rank); j++)
            if (is_same_host(gang_json_text_at(block->hosts, i), gang_json_text_at(rank, j)))
                return true;
    return false;
}

/* To the ranks that are owed most, of all or of those beside it. */
static void deal_block(struct dealing *dealing, struct block *block, bool only_beside)
{
    struct gang_span *rest = &block->rest;
    while (rest->begin < rest->end) {
        size_t best = SIZE_MAX;
        for (size_t rank = 0; rank < dealing->count; rank++)
            if (dealing->quotas[rank] > (best == SIZE_MAX ? 0 : dealing->quotas[best]) &&
                (!only_beside || stores(json_array_get(dealing->ranks, rank), block)))
                best = rank;
        if (best == SIZE_MAX)
            return;
        uint64_t size = GANG_MIN(rest->end - rest->begin, dealing->quotas[best]);
        json_array_append_new(json_array_get(dealing->spans, best),
                              json_pack("[III]", (json_int_t)rest->file, (json_int_t)rest->begin,
                                        (json_int_t)rest->begin + (json_int_t)size));
        dealing->quotas[best] -= size;
        rest->begin += size;
    }
}

/* Appends a struct block for each block, and for any end of the file that has none. `kept` holds
 * what they borrow. */
static int locate(const struct gang_dataset *dataset, size_t file, struct gang_buffer *blocks,
                  json_t *kept, struct gang_error *error)
{
    const struct gang_fs_entry *entry = &dataset->files.entries[file];
    struct gang_fs_reader *reader = gang_fs_open(entry->path, error);
    json_t *located = reader ? gang_fs_locate(reader, error) : NULL;
    gang_fs_close(reader);
    if (!located)
        return -1;
    if (json_array_append_new(kept, located) < 0)
        return gang_fail_memory(error);
    struct block block = {{file}};
    for (size_t i = 0; block.rest.end < entry->status.size; i++) {
        const json_t *one = json_array_get(located, i);
        uint64_t size = one ? (uint64_t)json_integer_value(json_array_get(one, 1)) : UINT64_MAX / 2;
        block.rest = (struct gang_span){file, block.rest.end,
                                        GANG_MIN(block.rest.end + size, entry->status.size)};
        block.hosts = json_array_get(one, 2);
        gang_buffer_append(blocks, &block, sizeof block);
    }
    return blocks->failed ? gang_fail_memory(error) : 0;
}

/* Returns the spans of each rank, or false if there are too many blocks. */
static json_t *deal(const struct gang_dataset *dataset, const json_t *ranks,
                    struct gang_error *error)
{
    GANG_AUTO_BUFFER struct gang_buffer found = {0};
    json_auto_t *kept = json_array();
    uint64_t total = 0;
    for (size_t i = 0; i < dataset->files.count; total += dataset->files.entries[i++].status.size)
        if (locate(dataset, i, &found, kept, error) < 0)
            return NULL;
    struct block *blocks = (void *)found.data;
    size_t block_count = found.size / sizeof *blocks, count = json_array_size(ranks);
    GANG_AUTO_FREE uint64_t *quotas = calloc(count + 1, sizeof *quotas);
    if (block_count > MOST_BLOCKS || !quotas)
        return json_false();

    struct dealing dealing = {ranks, count, quotas, json_array()};
    for (size_t rank = 0; rank < count; rank++) {
        quotas[rank] =
            gang_part_begin(total, rank + 1, count) - gang_part_begin(total, rank, count);
        json_array_append_new(dealing.spans, json_array());
    }
    for (int pass = 0; pass < 2; pass++)
        for (size_t i = 0; i < block_count; i++)
            deal_block(&dealing, &blocks[i], pass == 0);
    return dealing.spans ? dealing.spans : json_false();
}

static int by_place(const void *one, const void *other)
{
    const struct gang_span *a = one, *b = other;
    if (a->file != b->file)
        return (a->file > b->file) - (a->file < b->file);
    return (a->begin > b->begin) - (a->begin < b->begin);
}

static int take_spans(struct gang_plan *plan, const json_t *own, size_t size,
                      struct gang_error *error)
{
    size_t count = json_array_size(own);
    GANG_AUTO_FREE struct gang_span *spans = calloc(count + 1, sizeof *spans);
    if (!spans)
        return gang_fail_memory(error);
    for (size_t i = 0; i < count; i++) {
        json_int_t file = 0, begin = 0, end = 0;
        if (json_unpack(json_array_get(own, i), "[III]", &file, &begin, &end) < 0 ||
            (size_t)file >= size)
            return gang_fail(error, "the ranks' dealing of blocks is garbled");
        spans[i] = (struct gang_span){(size_t)file, (uint64_t)begin, (uint64_t)end};
    }
    qsort(spans, count, sizeof *spans, by_place);
    for (size_t i = 0; i < count; i++)
        if (gang_plan_add(plan, spans[i], error) < 0)
            return -1;
    return 1;
}

int gang_locality_deal(struct gang_plan *plan, const struct gang_dataset *dataset,
                       const struct gang_shard *shard, struct gang_error *error)
{
    if (!gang_kvs_is_available() || dataset->files.count > MOST_FILES)
        return 0;
    const struct gang_files_digest digest = gang_files_digest(&dataset->files, gang_slice_of(""));
    const char *key = digest.hex;
    json_auto_t *all = NULL;
    json_auto_t *ranks = NULL;
    if (gang_kvs_get(key, &all, &ranks, error) < 0)
        return -1;
    if (!all) {
        json_auto_t *offer =
            json_array_size(ranks) == shard->count ? deal(dataset, ranks, error) : json_false();
        if (!offer)
            return -1;
        all = gang_kvs_offer(key, offer, error);
        if (!all)
            return -1;
    }
    if (json_array_size(all) != shard->count)
        return 0;
    return take_spans(plan, json_array_get(all, shard->index), dataset->files.count, error);
}
