/* A list of files, which grows. */
#include "fs/table.h"

#include "base/memory.h"

#include <string.h>

int gang_fs_listing_add(struct gang_fs_listing *listing, char *path,
                        const struct gang_fs_status *status, struct gang_error *error)
{
    if (path && listing->count == listing->capacity) {
        size_t capacity = 2 * listing->count + 8;
        struct gang_fs_entry *entries = realloc(listing->entries, capacity * sizeof *entries);
        if (entries)
            *listing = (struct gang_fs_listing){entries, listing->count, capacity};
    }
    if (!path || listing->count == listing->capacity) {
        free(path);
        return gang_fail_memory(error);
    }
    for (size_t end = strlen(path);
         end > 1 && path[end - 1] == '/' && path[end - 2] != '/' && path[end - 2] != ':';)
        path[--end] = '\0';
    const char *slash = strrchr(path, '/');
    listing->entries[listing->count++] =
        (struct gang_fs_entry){path, slash ? slash + 1 : path, *status};
    return 0;
}

void gang_fs_listing_free(struct gang_fs_listing *listing)
{
    for (size_t i = 0; i < listing->count; i++)
        free(listing->entries[i].path);
    free(listing->entries);
    *listing = (struct gang_fs_listing){0};
}
