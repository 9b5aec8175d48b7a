/* Moving to HDFS's trash, in the places and under the names that Hadoop's shell uses. */
#include "fs/hdfs/hdfs.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"

#include <string.h>

enum {
    MOST_TRIES = 8
};

static json_t *ask(const struct gang_hdfs_path *path, const char *op, struct gang_error *error)
{
    return gang_webhdfs_ask(path, &(struct gang_webhdfs_call){"GET", op}, error);
}

/* A Router's WebHDFS does not tell the NameNodes' setting. Then nothing is removed for good. */
static int has_trash(const struct gang_hdfs_path *path, struct gang_error *error)
{
    if (path->cluster->wants_trash)
        return 1;
    json_auto_t *answer = ask(path, "GETSERVERDEFAULTS", error);
    if (!answer && error->code != GANG_ERROR_ARGUMENT)
        return -1;
    const json_t *interval = gang_json_at(answer, "FsServerDefaults.trashInterval");
    return !json_is_integer(interval) || json_integer_value(interval) > 0;
}

/* The trash is in the user's home, or in the encryption zone that holds the path. */
static char *find_root(const struct gang_hdfs_path *path, struct gang_error *error)
{
    json_auto_t *answer = ask(path, "GETTRASHROOT", error);
    bool is_home = !answer && error->code == GANG_ERROR_ARGUMENT; /* as on a Router */
    if (is_home)
        answer = ask(path, "GETHOMEDIRECTORY", error);
    if (!answer)
        return NULL;
    const char *given = gang_json_text(answer, "Path");
    if (*given != '/') {
        gang_fail_as(error, GANG_ERROR_STORAGE, "the NameNode does not say where the trash is");
        return NULL;
    }
    char *root = gang_text_print("%s%s", given, is_home ? "/.Trash" : "");
    if (!root)
        gang_fail_memory(error);
    return root;
}

static bool lies_in(const char *path, const char *folder)
{
    size_t length = gang_text_is(folder, "/") ? 0 : strlen(folder);
    return strncmp(path, folder, length) == 0 && (!path[length] || path[length] == '/');
}

/* Sets `place` to where `inner` is to go in the trash. A name that is taken there, by anything at
 * the end or by a file on the way, gets the time added. */
static int choose_place(const struct gang_hdfs_path *path, const char *root,
                        struct gang_buffer *place, struct gang_error *error)
{
    gang_buffer_clear(place);
    gang_buffer_print(place, "%s/Current", root);
    bool is_new = false;
    for (const char *rest = path->inner; *rest;) {
        int length = 1 + (int)strcspn(rest + 1, "/");
        gang_buffer_print(place, "%.*s", length, rest);
        rest += length;
        if (is_new)
            continue;
        const struct gang_hdfs_path there = {path->cluster, (char *)gang_buffer_text(place)};
        struct gang_fs_status status;
        json_auto_t *facts = gang_hdfs_ask_status(&there, &status, error);
        if (!facts && error->code != GANG_ERROR_NOT_FOUND)
            return -1;
        is_new = !facts || !status.is_folder || !*rest;
        if (facts && is_new)
            gang_buffer_print(place, "%lld", (long long)(gang_clock_ns(CLOCK_REALTIME) / 1000000));
    }
    return place->failed ? gang_fail_memory(error) : 0;
}

static int move_to(const struct gang_hdfs_path *path, const char *place, struct gang_error *error)
{
    GANG_AUTO_FREE char *parent = strndup(place, (size_t)(strrchr(place, '/') - place));
    if (!parent)
        return gang_fail_memory(error);
    const struct gang_webhdfs_call make = {"PUT", "MKDIRS", {"permission", "700"}};
    json_auto_t *made =
        gang_webhdfs_ask(&(struct gang_hdfs_path){path->cluster, parent}, &make, error);
    if (!made)
        return -1;
    /* With this option the NameNode asks for the rights that a removal would need. */
    const struct gang_webhdfs_call move = {
        "PUT", "RENAME", {"destination", place, "renameoptions", "TO_TRASH"}};
    json_auto_t *moved = gang_webhdfs_ask(path, &move, error);
    return moved ? 0 : -1;
}

int gang_hdfs_trash(const char *text, char **url, struct gang_error *error)
{
    GANG_AUTO_HDFS_PATH struct gang_hdfs_path path;
    if (gang_hdfs_path_parse(&path, text, error) < 0)
        return -1;
    if (path.is_in_mount_table)
        return 0; /* the removal says why it cannot be done */
    int has_one = has_trash(&path, error);
    if (has_one <= 0)
        return has_one;
    GANG_AUTO_FREE char *root = find_root(&path, error);
    if (!root)
        return -1;
    if (lies_in(path.inner, root))
        return 0;
    if (lies_in(root, path.inner))
        return gang_fail_as(error, GANG_ERROR_STORAGE, "it holds the trash, %s", root);

    GANG_AUTO_BUFFER struct gang_buffer place = {0};
    for (int tries = 1;; tries++) {
        if (choose_place(&path, root, &place, error) < 0)
            return -1;
        if (move_to(&path, gang_buffer_text(&place), error) == 0)
            break;
        /* Another client may have taken the name, or the NameNode have set "Current" aside. */
        bool was_overtaken =
            error->code == GANG_ERROR_EXISTS || error->code == GANG_ERROR_NOT_FOUND;
        if (!was_overtaken || tries == MOST_TRIES)
            return -1;
    }
    *url = gang_text_print("%s%s", path.cluster->url, gang_buffer_text(&place));
    return *url ? 1 : gang_fail_memory(error);
}
