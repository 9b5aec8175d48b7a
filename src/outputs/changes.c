#include "outputs/changes.h"

#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"

#include <sys/stat.h>

struct change {
    const char *path;
    int depth;
    int64_t bytes;
};

static int by_priority(const void *left, const void *right)
{
    const struct change *a = left, *b = right;
    if (a->depth != b->depth)
        return a->depth - b->depth;
    if (a->bytes != b->bytes)
        return a->bytes < b->bytes ? -1 : 1;
    return strcmp(a->path, b->path);
}

static struct change describe(const char *path)
{
    struct stat facts;
    struct change change = {path, 0, lstat(path, &facts) == 0 ? facts.st_size : 0};
    for (const char *next = path; *next; next++)
        change.depth += *next == '/';
    return change;
}

int gang_outputs_find_changes(const json_t *now, const json_t *seen, const json_t *manifest,
                              json_t *changed, struct gang_error *error)
{
    GANG_AUTO_FREE struct change *changes =
        gang_allocate(json_object_size(now) + 1, sizeof *changes);
    size_t count = 0;
    int64_t files = 0, bytes = 0;
    const char *path;
    const json_t *stamp;
    json_object_foreach((json_t *)now, path, stamp) {
        const json_t *stored = json_object_get(manifest, path);
        if (!json_equal(stamp, json_object_get(seen, path))) {
            changes[count++] = describe(path);
        } else if (stored) {
            files++;
            bytes += gang_json_integer(stored, "bytes");
        }
    }
    qsort(changes, count, sizeof *changes, by_priority);

    struct gang_list refused = {0};
    for (const struct change *change = changes; change < changes + count; change++) {
        if (files == GANG_MOST_OUTPUTS || change->bytes > GANG_MOST_OUTPUT_BYTES - bytes) {
            gang_list_add(&refused, "%s", change->path);
            continue;
        }
        files++;
        bytes += change->bytes;
        json_array_append_new(changed, json_string_nocheck(change->path));
    }
    if (!refused.count)
        return 0;
    return gang_fail(error,
                     "a task's outputs may be %d files and %s, which leaves no room for %s; "
                     "list what to keep in \"outputs\", or write these elsewhere",
                     GANG_MOST_OUTPUTS, gang_size_label(GANG_MOST_OUTPUT_BYTES).text,
                     gang_list_text(&refused));
}
