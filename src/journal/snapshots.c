#include "journal/snapshots.h"

#include "base/text.h"

bool gang_is_snapshot(const char *path)
{
    return gang_text_starts(path, GANG_SNAPSHOTS "/");
}

void gang_snapshots_forget(json_t *manifests)
{
    const char *task, *path;
    json_t *manifest, *entry;
    void *spare;
    json_object_foreach(manifests, task, manifest) {
        json_object_foreach_safe(manifest, spare, path, entry)
        {
            if (gang_is_snapshot(path))
                json_object_del(manifest, path);
        }
    }
}
