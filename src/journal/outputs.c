#include "journal/outputs.h"

#include "base/json.h"
#include "base/memory.h"
#include "journal/folder.h"

enum {
    DIGEST_LETTERS = 64
};

void gang_outputs_update(json_t *manifest, const json_t *files)
{
    const char *path;
    json_t *entry;
    json_object_foreach((json_t *)files, path, entry) {
        if (json_is_object(entry))
            json_object_set(manifest, path, entry);
        else
            json_object_del(manifest, path);
    }
}

void gang_outputs_add_digests(const json_t *manifest, json_t *digests)
{
    const char *path;
    const json_t *entry;
    json_object_foreach((json_t *)manifest, path, entry) {
        const char *digest = gang_json_text(entry, "digest");
        if (gang_output_is_digest(digest))
            json_object_set(digests, digest, json_true());
    }
}

json_t *gang_outputs_digests(const json_t *manifests)
{
    json_t *digests = json_object();
    const char *task;
    const json_t *manifest;
    json_object_foreach((json_t *)manifests, task, manifest)
        gang_outputs_add_digests(manifest, digests);
    return digests;
}

bool gang_output_is_digest(const char *text)
{
    return strspn(text, "0123456789abcdef") == DIGEST_LETTERS && !text[DIGEST_LETTERS];
}

char *gang_output_path(const char *folder, const char *digest)
{
    return gang_format("%s/" GANG_OUTPUTS_FOLDER "/%s", folder, digest);
}

json_t *gang_outputs_missing(const char *folder, const json_t *digests)
{
    json_t *missing = json_array();
    const char *digest;
    const json_t *unused;
    json_object_foreach((json_t *)digests, digest, unused) {
        GANG_AUTO_FREE char *path = gang_output_path(folder, digest);
        if (access(path, F_OK) < 0)
            json_array_append_new(missing, json_string(digest));
    }
    return missing;
}
