/* From patterns to the paths that they match, on any file system. */
#include "fs/match.h"

#include "base/memory.h"
#include "base/text.h"

#include <fnmatch.h>
#include <string.h>

enum {
    MOST_ALTERNATIVES = 10000,
};

#define WILD "*?["

struct search {
    struct gang_fs_listing *found;
    const char *hiding; /* no wildcard stands for one of these at a name's start */
    json_t *visited;    /* or NULL */
    int alternatives;
    struct gang_error *error;
};

bool gang_fs_is_hidden(const char *name, const char *hiding)
{
    return strspn(name, hiding) > 0 && !(name[0] == '_' && strchr(name, '='));
}

int gang_fs_visit(json_t *visited, const struct gang_fs_entry *entry, const char *purpose,
                  struct gang_error *error)
{
    /* HDFS has no links, and its numbers repeat in snapshots and between a Router's namespaces.
     * The size and the time guard against a mounted store whose numbers repeat too. */
    const struct gang_fs_status *status = &entry->status;
    GANG_AUTO_FREE char *key = NULL;
    if (gang_fs_is_remote(entry->path) || !status->identity)
        key = gang_text_print("path %zu %s %s", strlen(purpose), purpose, entry->path);
    else
        key =
            gang_text_print("inode %llx %llx %llx %llx %s", (unsigned long long)status->device,
                            (unsigned long long)status->identity, (unsigned long long)status->size,
                            (unsigned long long)status->modified_ns, purpose);
    if (key && json_object_get(visited, key))
        return 0;
    if (!key || json_object_set_nocheck(visited, key, json_true()) < 0)
        return gang_fail_memory(error);
    return 1;
}

/* Returns whether the path exists, and if so adds it. */
static int add_if_there(struct gang_fs_listing *found, const char *path, struct gang_error *error)
{
    struct gang_fs_status status;
    if (gang_fs_stat(path, &status, error) == 0)
        return gang_fs_listing_add(found, strdup(path), &status, error) < 0 ? -1 : 1;
    return error->code == GANG_ERROR_NOT_FOUND || error->code == GANG_ERROR_NOT_FOLDER ? 0 : -1;
}

int gang_fs_check_depth(const char *path, int depth, struct gang_error *error)
{
    if (depth <= GANG_FS_MOST_DEPTH)
        return 0;
    return gang_fail_as(error, GANG_ERROR_STORAGE, "%s lies more than %d folders deep", path,
                        GANG_FS_MOST_DEPTH);
}

static int match_under(struct search *search, const char *folder, const char *pattern, int depth);

static int descend(struct search *search, const struct gang_fs_entry *folder, const char *pattern,
                   int depth)
{
    int is_new = 1;
    if (search->visited)
        is_new = gang_fs_visit(search->visited, folder, pattern, search->error);
    return is_new > 0 ? match_under(search, folder->path, pattern, depth + 1) : is_new;
}

/* `part` is the first part of `pattern`. As in a shell, two stars follow no link. */
static int match_entry(struct search *search, const struct gang_fs_entry *entry, const char *part,
                       const char *pattern, int depth)
{
    const struct gang_fs_status *status = &entry->status;
    const char *rest = pattern + strlen(part);
    if ((*rest == '/' && !status->is_folder) || (gang_fs_is_hidden(entry->name, search->hiding) &&
                                                 !gang_fs_is_hidden(part, search->hiding)))
        return 0;
    rest += strspn(rest, "/");
    if (fnmatch(part, entry->name, 0) != 0)
        return 0;
    if (!*rest &&
        gang_fs_listing_add(search->found, strdup(entry->path), status, search->error) < 0)
        return -1;
    if (gang_text_is(part, "**"))
        return status->is_folder && !status->is_link ? descend(search, entry, pattern, depth) : 0;
    return *rest ? descend(search, entry, rest, depth) : 0;
}

/* Two stars within a name stand for any text, with slashes or without. So the name is matched with
 * one star in their place, and again as two names with any folders between them. */
static int match_across_folders(struct search *search, const char *folder, const char *pattern,
                                const char *stars, int depth)
{
    int before = (int)(stars - pattern);
    const char *after = stars + strspn(stars, "*");
    GANG_AUTO_FREE char *within = gang_text_print("%.*s*%s", before, pattern, after);
    GANG_AUTO_FREE char *across = gang_text_print("%.*s*/**/*%s", before, pattern, after);
    if (!within || !across)
        return gang_fail_memory(search->error);
    if (match_under(search, folder, within, depth) < 0)
        return -1;
    return match_under(search, folder, across, depth);
}

/* `pattern` starts with a part that has wildcards. */
static int match_part(struct search *search, const char *folder, const char *pattern, int depth)
{
    struct gang_error *error = search->error;
    while (gang_text_starts(pattern, "**/**/"))
        pattern += strlen("**/");
    GANG_AUTO_FREE char *part = strndup(pattern, strcspn(pattern, "/"));
    GANG_AUTO_LISTING struct gang_fs_listing inside = {0};
    if (!part)
        return gang_fail_memory(error);
    if (strstr(part, "**") && !gang_text_is(part, "**"))
        return match_across_folders(search, folder, pattern, strstr(pattern, "**"), depth);
    if (gang_fs_list(*folder ? folder : ".", &inside, error) < 0)
        return error->code == GANG_ERROR_NOT_FOUND || error->code == GANG_ERROR_NOT_FOLDER ? 0 : -1;
    const char *rest = pattern + strlen(part) + strspn(pattern + strlen(part), "/");
    if (gang_text_is(part, "**") && *rest && match_under(search, folder, rest, depth) < 0)
        return -1;
    /* Links come last, so that a folder that is searched only once is so under its own name. */
    for (int links = 0; links <= 1; links++) {
        for (size_t i = 0; i < inside.count; i++) {
            struct gang_fs_entry entry = inside.entries[i];
            entry.path += *folder ? 0 : strlen("./");
            if (entry.status.is_link == links &&
                match_entry(search, &entry, part, pattern, depth) < 0)
                return -1;
        }
    }
    return 0;
}

static int match_under(struct search *search, const char *folder, const char *pattern, int depth)
{
    size_t plain = strcspn(pattern, WILD);
    while (pattern[plain] && plain && pattern[plain - 1] != '/')
        plain--;
    GANG_AUTO_FREE char *step = strndup(pattern, plain);
    GANG_AUTO_FREE char *path = step ? gang_fs_join(folder, step) : NULL;
    if (!path)
        return gang_fail_memory(search->error);
    if (gang_fs_check_depth(path, depth, search->error) < 0)
        return -1;
    if (pattern[plain])
        return match_part(search, path, pattern + plain, depth);
    return GANG_MIN(add_if_there(search->found, path, search->error), 0);
}

/* The comma or the closing brace that ends the alternative at `at`, or the end of the text. */
static const char *end_of_alternative(const char *at)
{
    for (int depth = 0; *at && (depth || (*at != ',' && *at != '}')); at++)
        depth += (*at == '{') - (*at == '}');
    return at;
}

static int match_alternatives(struct search *search, const char *pattern)
{
    const char *open = strchr(pattern, '{');
    const char *close = open;
    while (close && *close && *close != '}')
        close = end_of_alternative(close + 1);
    if (!close || !*close)
        return match_under(search, "", pattern, 0);
    for (const char *at = open, *end; at != close; at = end) {
        end = end_of_alternative(at + 1);
        if (++search->alternatives > MOST_ALTERNATIVES)
            return gang_fail_as(search->error, GANG_ERROR_ARGUMENT,
                                "a pattern has at most %d alternatives", MOST_ALTERNATIVES);
        GANG_AUTO_FREE char *one = gang_text_print("%.*s%.*s%s", (int)(open - pattern), pattern,
                                                   (int)(end - at - 1), at + 1, close + 1);
        if (!one)
            return gang_fail_memory(search->error);
        if (match_alternatives(search, one) < 0)
            return -1;
    }
    return 0;
}

static int by_path(const void *one, const void *other)
{
    return strcmp(((const struct gang_fs_entry *)one)->path,
                  ((const struct gang_fs_entry *)other)->path);
}

void gang_fs_listing_sort(struct gang_fs_listing *listing, size_t first)
{
    struct gang_fs_entry *entries = listing->entries;
    qsort(entries + first, listing->count - first, sizeof *entries, by_path);
    size_t kept = first + 1;
    for (size_t i = kept; i < listing->count; i++) {
        if (gang_text_is(entries[i].path, entries[kept - 1].path))
            free(entries[i].path);
        else
            entries[kept++] = entries[i];
    }
    listing->count = kept;
}

int gang_fs_match_hiding(const char *pattern, const char *hiding, json_t *visited,
                         struct gang_fs_listing *listing, struct gang_error *error)
{
    size_t first = listing->count;
    int there = add_if_there(listing, pattern, error);
    if (there != 0 || !strpbrk(pattern, WILD "{"))
        return there > 0 ? 0 : -1;
    if (match_alternatives(&(struct search){listing, hiding, visited, .error = error}, pattern) < 0)
        return -1;
    if (listing->count == first)
        return gang_fail_as(error, GANG_ERROR_NOT_FOUND, "nothing matches %s", pattern);
    gang_fs_listing_sort(listing, first);
    return 0;
}

int gang_fs_match(const char *pattern, struct gang_fs_listing *listing, struct gang_error *error)
{
    return gang_fs_match_hiding(pattern, ".", NULL, listing, error);
}
