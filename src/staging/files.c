#include "staging/files.h"

#include "base/memory.h"
#include "base/text.h"

#include <fts.h>
#include <string.h>

enum {
    MOST_FILES = 100000
};

static int add_found(json_t *files, const FTSENT *found, size_t root_length, const char *name,
                     struct gang_error *error)
{
    const char *below = found->fts_path + root_length;
    below += strspn(below, "/");
    GANG_AUTO_FREE char *whole = gang_format("%s%s%s", name, *name && *below ? "/" : "", below);
    GANG_AUTO_FREE char *path = realpath(found->fts_path, NULL);
    if (!path || access(path, R_OK) < 0)
        return gang_fail_errno(error, "cannot read %s", found->fts_path);
    if (!*whole)
        return gang_fail(error, "%s is not a folder", found->fts_path);
    if (json_object_set_new(files, whole, json_string(path)) < 0)
        return gang_fail(error, "the name of %s is not UTF-8", found->fts_path);
    if (json_object_size(files) <= MOST_FILES)
        return 0;
    return gang_fail(error, "there are more than %d files; keep data where the cluster can read it",
                     MOST_FILES);
}

int gang_staging_add(json_t *files, const char *path, const char *name, struct gang_error *error)
{
    FTS *walk =
        gang_must(fts_open((char *[]){(char *)path, NULL}, FTS_LOGICAL | FTS_NOCHDIR, NULL));
    int result = 0;
    for (FTSENT *found; result == 0 && (found = fts_read(walk));) {
        if (found->fts_info == FTS_F)
            result = add_found(files, found, strlen(path), name, error);
        else if (found->fts_info == FTS_DNR || found->fts_info == FTS_ERR)
            result =
                gang_fail(error, "cannot read %s: %s", found->fts_path, strerror(found->fts_errno));
        else if (gang_text_is(found->fts_name, "__pycache__") ||
                 gang_text_is(found->fts_name, ".git"))
            fts_set(walk, found, FTS_SKIP);
    }
    fts_close(walk);
    return result;
}
