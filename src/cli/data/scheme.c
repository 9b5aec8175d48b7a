#include "cli/data/scheme.h"

#include "base/memory.h"
#include "base/text.h"
#include "cli/data/copy.h"
#include "fs/hdfs/site.h"

static const char *first_without_scheme(char *const *paths, int count)
{
    for (int i = 0; i < count; i++)
        if (!gang_fs_has_scheme(paths[i]) && !gang_text_is(paths[i], GANG_STANDARD_STREAM))
            return paths[i];
    return NULL;
}

static int ask_for_scheme(const char *path, struct gang_error *error)
{
    if (!*path)
        return gang_fail(error, "the path is empty");
    GANG_AUTO_FREE char *home = NULL;
    GANG_AUTO_FREE char *here = NULL;
    if (*path != '/') { /* Hadoop starts from the user's home on HDFS */
        GANG_AUTO_FREE char *user = gang_must(gang_site_user());
        home = gang_format("/user/%s", user);
        here = getcwd(NULL, 0);
    }
    GANG_AUTO_FREE char *remote = gang_must(gang_fs_join(home ? home : "", path));
    GANG_AUTO_FREE char *local = gang_must(gang_fs_join(here ? here : "", path));
    return gang_fail(error, "is %s on HDFS, or on this machine? Write hdfs://%s or file://%s", path,
                     remote, local);
}

int gang_scheme_require(char *const *paths, int count, struct gang_error *error)
{
    for (int i = 0; i < count; i++)
        if (!gang_fs_has_scheme(paths[i]))
            return ask_for_scheme(paths[i], error);
    return 0;
}

int gang_scheme_require_on_hadoop(char *const *paths, int count, struct gang_error *error)
{
    const char *path = first_without_scheme(paths, count);
    if (!path)
        return 0;
    GANG_AUTO_FREE char *folder = gang_must(gang_site_folder());
    json_auto_t *site = gang_site_read(folder, error);
    if (!site)
        return -1;
    const char *usual = gang_site_default_fs(site);
    if (!*usual || gang_text_starts(usual, "file:"))
        return 0;
    return ask_for_scheme(path, error);
}
