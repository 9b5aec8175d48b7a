#include "data/same_files.h"

#include "base/text.h"
#include "data/file_start.h"
#include "task/kvs.h"

#include <sodium.h>
#include <stdio.h>

enum {
    COMPARED_BYTES = 1 << 20 /* of the first file, to tell apart files of one name and size */
};

struct gang_files_digest gang_files_digest(const struct gang_fs_listing *files,
                                           struct gang_slice more)
{
    unsigned char hash[crypto_generichash_BYTES_MIN];
    crypto_generichash_state state;
    crypto_generichash_init(&state, NULL, 0, sizeof hash);
    for (const struct gang_fs_entry *file = files->entries; file < files->entries + files->count;
         file++) {
        crypto_generichash_update(&state, (const void *)file->name, strlen(file->name) + 1);
        crypto_generichash_update(&state, (const void *)&file->status.size, sizeof(uint64_t));
    }
    crypto_generichash_update(&state, (const void *)more.data, more.size);
    crypto_generichash_final(&state, hash, sizeof hash);
    struct gang_files_digest digest;
    sodium_bin2hex(digest.hex, sizeof digest.hex, hash, sizeof hash);
    return digest;
}

enum answer {
    FAILED = -1,
    SAME,
    OTHER,
    UNKNOWN, /* the coordinator keeps no more */
};

/* Offers the digest under a key, and compares it with the one that stands there. */
static enum answer offer(const char *key, const struct gang_files_digest *digest,
                         struct gang_error *error)
{
    json_auto_t *own = json_string(digest->hex);
    json_auto_t *standing = gang_kvs_offer(key, own, error);
    if (!standing)
        return FAILED;
    if (!json_is_string(standing))
        return UNKNOWN;
    return json_equal(standing, own) ? SAME : OTHER;
}

int gang_dataset_check_shared(const struct gang_dataset *dataset, size_t rank,
                              struct gang_error *error)
{
    /* The coordinator keeps each rank's series too, since a task may run several programs. This
     * process knows how much of that it has passed. */
    static _Atomic size_t passed;
    if (!gang_kvs_is_available())
        return 0;
    GANG_AUTO_PREFIX_READER struct gang_prefix_reader prefix_reader = {{dataset}, .prefix = {{""}}};
    if (dataset->files.count &&
        gang_prefix_reader_read(&prefix_reader, 0, COMPARED_BYTES, error) < 0)
        return -1;
    const struct gang_table_names *table = &dataset->table;
    struct gang_files_digest digest = gang_files_digest(
        &dataset->files, table->id ? gang_slice_of(table->digest) : prefix_reader.prefix.bytes);
    const char *path = dataset->files.count ? dataset->files.entries[0].path : table->path;

    char key[64];
    size_t number = passed;
    enum answer answer;
    for (;; number++) {
        snprintf(key, sizeof key, "dataset %zu of rank %zu", number, rank);
        if ((answer = offer(key, &digest, error)) != OTHER)
            break;
    }
    passed = number;
    snprintf(key, sizeof key, "dataset %zu", number);
    if (answer == SAME)
        answer = offer(key, &digest, error);
    if (answer != OTHER)
        return answer == FAILED ? -1 : 0;
    return gang_fail_as(
        error, GANG_ERROR_MISMATCH,
        "rank %zu reads %s where another rank reads other files, so dividing them between the "
        "ranks would lose rows. To read all of the files that a rank names, give shard=(0, 1); "
        "to divide files, name the same on every rank, or give shard=(gangline.rank(), "
        "gangline.size())",
        rank, path ? path : "only empty files");
}
