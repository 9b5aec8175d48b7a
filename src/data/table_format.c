#include "data/table_format.h"

#include "base/memory.h"
#include "base/text.h"
#include "data/magic.h"
#include "fs/match.h"

enum {
    START_SIZE = 512
};

static int look_at_file(const char *path, const char **format, struct gang_error *error)
{
    char start[START_SIZE];
    struct gang_fs_reader *reader = gang_fs_open(path, error);
    ssize_t got = reader ? gang_fs_read(reader, 0, start, sizeof start, sizeof start, error) : -1;
    gang_fs_close(reader);
    if (got < 0)
        return -1;
    const struct gang_file_kind *kind =
        gang_magic_binary_format((struct gang_slice){start, (size_t)got});
    *format = kind ? kind->table_format : NULL;
    return 1;
}

/* Returns whether it has come to a file. A link to a folder might lead in a circle. */
static int look_among(const struct gang_fs_listing *listing, int depth, const char **format,
                      struct gang_error *error)
{
    for (size_t i = 0; depth && i < listing->count; i++) {
        if (gang_text_is(listing->entries[i].name, "_delta_log")) {
            *format = "parquet";
            return 1;
        }
    }
    int found = 0;
    for (size_t i = 0; !found && i < listing->count && depth <= GANG_FS_MOST_DEPTH; i++) {
        const struct gang_fs_entry *entry = &listing->entries[i];
        const struct gang_fs_status *status = &entry->status;
        if (depth && (gang_fs_is_hidden(entry->name, GANG_FS_HIDDEN_BY_HADOOP) ||
                      (status->is_link && status->is_folder)))
            continue;
        GANG_AUTO_LISTING struct gang_fs_listing inside = {0};
        if (status->is_folder && gang_fs_list(entry->path, &inside, error) < 0)
            return -1;
        if (status->is_folder)
            found = look_among(&inside, depth + 1, format, error);
        else if (status->size && !status->is_special)
            found = look_at_file(entry->path, format, error);
    }
    return found;
}

int gang_table_format_detect(const char *path, const char **format, struct gang_error *error)
{
    GANG_AUTO_LISTING struct gang_fs_listing matches = {0};
    json_auto_t *visited = json_object();
    *format = NULL;
    if (gang_fs_match_hiding(path, GANG_FS_HIDDEN_BY_HADOOP, visited, &matches, error) < 0)
        return -1;
    return look_among(&matches, 0, format, error) < 0 ? -1 : 0;
}
