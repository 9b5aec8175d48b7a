#include "collective/match.h"

#include "base/memory.h"

#include <inttypes.h>
#include <string.h>

static const char *const kind_names[] = {"allreduce",     "broadcast", "allgather", "barrier",
                                         "reducescatter", "alltoall",  "join"};
static const char *const op_names[] = {"sum", "mean", "min", "max", "product"};

/* FNV-1a. */
static const uint64_t hash_start = 0xcbf29ce484222325;

static uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * 0x100000001b3;
    return hash;
}

const char *gang_kind_name(enum gang_kind kind)
{
    return kind_names[kind];
}

void gang_matches_init(struct gang_matches *matches, int size)
{
    matches->size = size;
    TAILQ_INIT(&matches->open);
}

struct gang_match *gang_matches_find(struct gang_matches *matches, uint64_t sequence,
                                     const char *name, size_t name_size)
{
    uint64_t hash = sequence ? sequence : hash_bytes(hash_start, name, name_size);
    struct gang_match *match;
    SLIST_FOREACH(match, &matches->buckets[hash % GANG_MATCH_BUCKETS], in_bucket)
        if (match->hash == hash && match->sequence == sequence &&
            memcmp(match->name, name, name_size) == 0 && !match->name[name_size])
            return match;

    if ((match = SLIST_FIRST(&matches->spares)))
        SLIST_REMOVE_HEAD(&matches->spares, in_bucket);
    else if (!(match = malloc(sizeof *match + (size_t)matches->size * sizeof *match->parts)))
        return NULL;
    match->hash = hash;
    match->sequence = sequence;
    memcpy(match->name, name, name_size);
    match->name[name_size] = '\0';
    match->request = NULL;
    match->posted = 0;
    for (int rank = 0; rank < matches->size; rank++)
        match->parts[rank].posted = false;
    SLIST_INSERT_HEAD(&matches->buckets[hash % GANG_MATCH_BUCKETS], match, in_bucket);
    return match;
}

void gang_matches_remove(struct gang_matches *matches, struct gang_match *match)
{
    SLIST_REMOVE(&matches->buckets[match->hash % GANG_MATCH_BUCKETS], match, gang_match, in_bucket);
    SLIST_INSERT_HEAD(&matches->spares, match, in_bucket);
}

void gang_matches_free(struct gang_matches *matches)
{
    for (size_t i = 0; i < GANG_MATCH_BUCKETS; i++)
        while (!SLIST_EMPTY(&matches->buckets[i]))
            gang_matches_remove(matches, SLIST_FIRST(&matches->buckets[i]));
    for (struct gang_match *match; (match = SLIST_FIRST(&matches->spares)); free(match))
        SLIST_REMOVE_HEAD(&matches->spares, in_bucket);
}

static bool is_sound(const struct gang_entry *entry, size_t room)
{
    if (room < sizeof *entry || gang_entry_size(entry) > room || entry->kind > GANG_JOIN ||
        entry->type >= GANG_TYPES || entry->op >= GANG_OPS || entry->count > GANG_MOST_ELEMENTS)
        return false;
    return entry->data_size == (entry->has_data ? entry->count * gang_types[entry->type].size : 0);
}

static void note_part(struct gang_matches *matches, struct gang_match *match, int rank,
                      struct gang_part part, struct gang_match_list *ready)
{
    match->parts[rank] = part;
    matches->last_sequence = GANG_MAX(matches->last_sequence, part.entry.sequence);
    if (match->posted++ == 0)
        TAILQ_INSERT_TAIL(&matches->open, match, in_open);
    if (part.entry.kind == GANG_JOIN) {
        matches->join = match;
        matches->last_joined = rank;
    }
    if (match->posted == matches->size) {
        matches->join = matches->join == match ? NULL : matches->join;
        TAILQ_REMOVE(&matches->open, match, in_open);
        STAILQ_INSERT_TAIL(ready, match, in_ready);
    }
}

/* Completes each operation that only ranks which have joined are missing from. */
static void stand_in(struct gang_matches *matches, struct gang_match_list *ready)
{
    for (struct gang_match *match = TAILQ_FIRST(&matches->open), *next; match; match = next) {
        next = TAILQ_NEXT(match, in_open);
        struct gang_part part = {true, true};
        bool is_complete = match != matches->join;
        for (int rank = 0; is_complete && rank < matches->size; rank++) {
            is_complete = match->parts[rank].posted || matches->join->parts[rank].posted;
            part.entry = match->parts[rank].posted ? match->parts[rank].entry : part.entry;
        }
        is_complete = is_complete && part.entry.kind != GANG_JOIN;
        part.entry.has_data = false;
        part.entry.weight = GANG_MIN(part.entry.weight, 0);
        for (int rank = 0; is_complete && rank < matches->size; rank++)
            if (!match->parts[rank].posted)
                note_part(matches, match, rank, part, ready);
    }
}

int gang_matches_read(struct gang_matches *matches, const struct gang_notice *const *notices,
                      int64_t round, struct gang_match_list *ready, struct gang_error *error)
{
    int entries = 0;
    for (int rank = 0; rank < matches->size; rank++) {
        const char *next = (const char *)(notices[rank] + 1);
        const char *end = (const char *)notices[rank] + notices[rank]->size;
        for (const struct gang_entry *entry; next < end;
             next += gang_entry_size(entry), entries++) {
            entry = (const struct gang_entry *)next;
            if (!is_sound(entry, (size_t)(end - next)))
                return gang_fail(error, "the notice of rank %d is damaged", rank);
            const char *name = (const char *)(entry + 1);
            struct gang_match *match =
                gang_matches_find(matches, entry->sequence, name, entry->name_size);
            if (!match)
                return gang_fail(error, "out of memory");
            if (match->parts[rank].posted)
                return gang_fail(error, "rank %d posted an operation twice", rank);
            if (match->posted == 0)
                match->first_round = round;
            note_part(matches, match, rank,
                      (struct gang_part){true, false, *entry, name + gang_padded(entry->name_size)},
                      ready);
        }
    }
    if (matches->join && entries > 0)
        stand_in(matches, ready);
    return entries;
}

struct gang_entry gang_entry_describe(const struct gang_operation *operation,
                                      const struct gang_group *group)
{
    enum gang_kind kind = operation->kind;
    const char *shape = operation->shape ? operation->shape : "";
    struct gang_entry entry = {
        .shape = hash_bytes(hash_start, shape, strlen(shape)),
        .weight = operation->weighted ? operation->weight : -1,
        .root = kind == GANG_BROADCAST ? operation->root : 0,
        .kind = (uint8_t)kind,
        .type = (uint8_t)operation->type,
        .op = gang_kind_reduces(kind) ? (uint8_t)operation->op : 0,
        .name_size = operation->name ? (uint8_t)strlen(operation->name) : 0,
    };
    for (size_t i = 0; i < operation->tensor_count; i++) {
        /* Where the tensors divide counts as shape; the last one ends where the count says. */
        if (i > 0)
            entry.shape = hash_bytes(entry.shape, &entry.count, sizeof entry.count);
        entry.count += operation->tensors[i].count;
    }
    if (kind == GANG_REDUCESCATTER)
        entry.shape =
            hash_bytes(entry.shape, operation->splits, (size_t)group->size * sizeof(size_t));
    if (operation->gpu)
        entry.memory =
            group->choice.wants_nccl && group->size > 1 ? GANG_ON_GPU_WITH_NCCL : GANG_ON_GPU;
    return entry;
}

void gang_match_name(const struct gang_match *match, enum gang_kind kind, char *text, size_t size)
{
    if (kind == GANG_JOIN)
        snprintf(text, size, "join");
    else if (match->sequence)
        snprintf(text, size, "%s #%" PRIu64, kind_names[kind], match->sequence);
    else
        snprintf(text, size, "%s \"%s\"", kind_names[kind], match->name);
}

static struct gang_label describe_part(const struct gang_entry *entry)
{
    struct gang_label label = {"a barrier"};
    const char *type = gang_types[entry->type].name;
    if (gang_kind_reduces(entry->kind))
        snprintf(label.text, sizeof label.text, "%s (%s%s) of %" PRIu64 " %s",
                 entry->kind == GANG_ALLREDUCE ? "an allreduce" : "a reducescatter",
                 entry->weight < 0 ? "" : "weighted ", op_names[entry->op], entry->count, type);
    if (entry->kind == GANG_BROADCAST)
        snprintf(label.text, sizeof label.text, "a broadcast from rank %d of %" PRIu64 " %s",
                 entry->root, entry->count, type);
    if (gang_kind_is_uneven(entry->kind))
        snprintf(label.text, sizeof label.text, "an %s of %" PRIu64 " %s", kind_names[entry->kind],
                 entry->count, type);
    return label;
}

/* What the two disagree on, or NULL. */
static const char *compare(const struct gang_entry *a, const struct gang_entry *b)
{
    if (a->kind != b->kind || a->op != b->op || (a->weight < 0) != (b->weight < 0))
        return "operation";
    if (a->type != b->type)
        return "type";
    if (a->root != b->root)
        return "root";
    if (a->count != b->count && !gang_kind_is_uneven(a->kind))
        return "size";
    return a->shape != b->shape ? "shape" : NULL;
}

int gang_match_check(const struct gang_match *match, const struct gang_group *group,
                     const char *shape, struct gang_error *error)
{
    const struct gang_entry *first = &match->parts[0].entry;
    char name[GANG_LONGEST_NAME + 32];
    /* A rank that has joined gives zeros. */
    bool takes_zeros =
        first->kind == GANG_ALLREDUCE && (first->op == GANG_SUM || first->op == GANG_MEAN);
    for (int rank = 0; !takes_zeros && rank < group->size; rank++) {
        if (match->parts[rank].is_stand_in) {
            gang_match_name(match, first->kind, name, sizeof name);
            return gang_fail_as(error, GANG_ERROR_MISMATCH,
                                "%s is not supported with Join, which allows only sums and "
                                "averages, and rank %d has joined",
                                name, rank);
        }
    }
    for (int rank = 1; rank < group->size; rank++) {
        const struct gang_entry *other = &match->parts[rank].entry;
        const char *difference = compare(first, other);
        if (!difference)
            continue;
        gang_match_name(match, match->parts[group->rank].entry.kind, name, sizeof name);
        gang_fail_as(error, GANG_ERROR_MISMATCH,
                     "%s: the ranks disagree on the %s: rank 0 has %s, and rank %d has %s", name,
                     difference, describe_part(first).text, rank, describe_part(other).text);
        if (shape && *shape)
            gang_fail_as(error, GANG_ERROR_MISMATCH, "%s; the shape here on rank %d is %.200s",
                         error->text, group->rank, shape);
        if (match->sequence && first->kind != other->kind)
            gang_fail_as(error, GANG_ERROR_MISMATCH,
                         "%s; if one rank has ended its loop early, from uneven data, give every "
                         "rank the same number of steps",
                         error->text);
        return -1;
    }
    return 0;
}
