/* From a pattern or a folder to the files that a reader is to read, each once. */
#include "fs/match.h"

#include "base/memory.h"

#include <string.h>

enum {
    /* Linux follows at most 40 links in one path. */
    MOST_LINKS_IN_A_PATH = 32
};

struct finder {
    struct gang_fs_listing *files;
    /* Links wait here, so that a file is named by the route with the fewest of them. */
    struct gang_fs_listing links;
    json_t *visited;
    struct gang_error *error;
};

static int add_entry(struct finder *finder, const struct gang_fs_entry *entry, int depth);

static int add_files(struct finder *finder, const struct gang_fs_entry *entry, int depth)
{
    struct gang_error *error = finder->error;
    int is_new = gang_fs_visit(finder->visited, entry, "", error);
    if (is_new <= 0)
        return is_new;
    if (!entry->status.is_folder)
        return gang_fs_listing_add(finder->files, strdup(entry->path), &entry->status, error);
    GANG_AUTO_LISTING struct gang_fs_listing inside = {0};
    if (gang_fs_check_depth(entry->path, depth, error) < 0 ||
        gang_fs_list(entry->path, &inside, error) < 0)
        return -1;
    for (size_t i = 0; i < inside.count; i++)
        if (!gang_fs_is_hidden(inside.entries[i].name, GANG_FS_HIDDEN_BY_HADOOP) &&
            add_entry(finder, &inside.entries[i], depth + 1) < 0)
            return -1;
    return 0;
}

static int add_entry(struct finder *finder, const struct gang_fs_entry *entry, int depth)
{
    if (!entry->status.is_link)
        return add_files(finder, entry, depth);
    return gang_fs_listing_add(&finder->links, strdup(entry->path), &entry->status, finder->error);
}

/* Follows the links that wait, then those that they led to, and so on. */
static int follow_links(struct finder *finder)
{
    for (int round = 1; finder->links.count; round++) {
        GANG_AUTO_LISTING struct gang_fs_listing links = finder->links;
        finder->links = (struct gang_fs_listing){0};
        for (size_t i = 0; i < links.count; i++) {
            struct gang_fs_entry link = links.entries[i];
            GANG_AUTO_FREE char *real = NULL;
            if (round > MOST_LINKS_IN_A_PATH)
                real = realpath(gang_fs_local_path(link.path), NULL);
            if (real)
                link.path = real;
            if (add_files(finder, &link, 0) < 0)
                return -1;
        }
    }
    return 0;
}

int gang_fs_find_files(const char *pattern, struct gang_fs_listing *listing,
                       struct gang_error *error)
{
    GANG_AUTO_LISTING struct gang_fs_listing matches = {0};
    json_auto_t *visited = json_object();
    if (!visited)
        return gang_fail_memory(error);
    if (gang_fs_match_hiding(pattern, GANG_FS_HIDDEN_BY_HADOOP, visited, &matches, error) < 0)
        return -1;

    size_t first = listing->count;
    struct finder finder = {listing, .visited = visited, .error = error};
    int result = 0;
    for (size_t i = 0; i < matches.count && result == 0; i++)
        result = add_entry(&finder, &matches.entries[i], 0);
    if (result == 0)
        result = follow_links(&finder);
    gang_fs_listing_free(&finder.links);
    if (result < 0 || listing->count == first)
        return result;
    gang_fs_listing_sort(listing, first);
    return gang_fs_measure_all(listing->entries + first, listing->count - first, error);
}
