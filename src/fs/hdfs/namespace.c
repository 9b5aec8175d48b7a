/* HDFS's operations on names. */
#include "fs/hdfs/hdfs.h"

#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"

#include <string.h>
#include <sys/stat.h>

static const struct gang_fs_status folder_of_mounts = {.mode = 0555, .is_folder = true};

static struct gang_fs_status status_of(const json_t *facts)
{
    return (struct gang_fs_status){
        .size = (uint64_t)GANG_MAX(gang_json_integer(facts, "length"), 0),
        .modified_ns = (int64_t)((uint64_t)gang_json_integer(facts, "modificationTime") * 1000000),
        .identity = (uint64_t)gang_json_integer(facts, "fileId"),
        .mode = (int)(strtol(gang_json_text(facts, "permission"), NULL, 8) & ACCESSPERMS),
        .is_folder = gang_text_is(gang_json_text(facts, "type"), "DIRECTORY")};
}

static int fail_strange(const char *op, struct gang_error *error)
{
    return gang_fail_as(error, GANG_ERROR_STORAGE, "the answer to %s is not one of WebHDFS's", op);
}

int gang_hdfs_explain_encryption(struct gang_error *error)
{
    return gang_fail_as(error, error->code,
                        "%s. It is in an encryption zone, where the DataNode handles the key for "
                        "you: the key server must take the DataNodes' user as a proxy for you "
                        "(hadoop.kms.proxyuser.*), and not bar it from DECRYPT_EEK. Otherwise copy "
                        "with `hdfs dfs`",
                        error->text);
}

json_t *gang_hdfs_ask_status(const struct gang_hdfs_path *path, struct gang_fs_status *status,
                             struct gang_error *error)
{
    if (path->mounted) {
        *status = folder_of_mounts;
        return json_object();
    }
    const struct gang_webhdfs_call call = {"GET", "GETFILESTATUS"};
    json_auto_t *answer = gang_webhdfs_ask(path, &call, error);
    json_t *facts = json_object_get(answer, "FileStatus");
    if (facts)
        *status = status_of(facts);
    else if (answer)
        fail_strange(call.op, error);
    return json_incref(facts);
}

int gang_hdfs_stat(const char *text, struct gang_fs_status *status, struct gang_error *error)
{
    GANG_AUTO_HDFS_PATH struct gang_hdfs_path path;
    if (gang_hdfs_path_parse(&path, text, error) < 0)
        return -1;
    json_auto_t *facts = gang_hdfs_ask_status(&path, status, error);
    return facts ? 0 : -1;
}

/* Adds the entries after that named `after`, as many as the server gives at once. Returns whether
 * more remain. */
static int list_page(const char *text, const struct gang_hdfs_path *path, const char *after,
                     struct gang_fs_listing *listing, struct gang_error *error)
{
    /* Hadoop's manual has startAfter, which 3.5 ignores. */
    struct gang_webhdfs_call call = {"GET", "LISTSTATUS_BATCH", {"startafter", after}};
    json_auto_t *answer = gang_webhdfs_ask(path, &call, error);
    const json_t *page = json_object_get(answer, "DirectoryListing");
    const json_t *holder = json_object_get(page, "partialListing");
    if (!answer && error->code == GANG_ERROR_ARGUMENT && !after) { /* a Router, or Hadoop 2.7 */
        call.op = "LISTSTATUS";
        holder = answer = gang_webhdfs_ask(path, &call, error);
    }
    const json_t *entries = json_object_get(json_object_get(holder, "FileStatuses"), "FileStatus");
    if (!json_is_array(entries))
        return answer ? fail_strange(call.op, error) : -1;
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const char *name = gang_json_text(json_array_get(entries, i), "pathSuffix");
        struct gang_fs_status status = status_of(json_array_get(entries, i));
        if (!*name)
            return gang_fail_as(error, GANG_ERROR_NOT_FOLDER, "Not a directory");
        /* Such a name would lead a copy out of its folder, or this listing round in a circle. */
        if (strchr(name, '/') || gang_text_is(name, "..") || (after && gang_text_is(name, after)))
            return fail_strange(call.op, error);
        if (gang_fs_listing_add(listing, gang_fs_join(text, name), &status, error) < 0)
            return -1;
    }
    return json_array_size(entries) && gang_json_integer(page, "remainingEntries") > 0;
}

static int list_stored(const char *text, const struct gang_hdfs_path *path,
                       struct gang_fs_listing *listing, struct gang_error *error)
{
    int more = list_page(text, path, NULL, listing, error);
    while (more > 0)
        more = list_page(text, path, listing->entries[listing->count - 1].name, listing, error);
    return more;
}

/* A mount point hides what is stored under its name. One that cannot be reached is still listed. */
static int list_with_mounts(const char *text, const struct gang_hdfs_path *path,
                            struct gang_fs_listing *listing, struct gang_error *error)
{
    GANG_AUTO_LISTING struct gang_fs_listing stored = {0};
    if (!path->is_virtual && list_stored(text, path, &stored, error) < 0 &&
        error->code != GANG_ERROR_NOT_FOUND)
        return -1;
    for (size_t i = 0; i < stored.count; i++) {
        const struct gang_fs_entry *entry = &stored.entries[i];
        if (!json_object_get(path->mounted, entry->name) &&
            gang_fs_listing_add(listing, strdup(entry->path), &entry->status, error) < 0)
            return -1;
    }
    const char *name;
    json_t *unused;
    json_object_foreach(path->mounted, name, unused) {
        char *inside = gang_fs_join(text, name);
        struct gang_fs_status status = folder_of_mounts;
        if (inside)
            gang_hdfs_stat(inside, &status, error);
        if (gang_fs_listing_add(listing, inside, &status, error) < 0)
            return -1;
    }
    return 0;
}

int gang_hdfs_list(const char *text, struct gang_fs_listing *listing, struct gang_error *error)
{
    GANG_AUTO_HDFS_PATH struct gang_hdfs_path path;
    if (gang_hdfs_path_parse(&path, text, error) < 0)
        return -1;
    if (path.mounted)
        return list_with_mounts(text, &path, listing, error);
    return list_stored(text, &path, listing, error);
}

/* For a path that is to be removed, renamed or replaced. */
static int parse_to_change(struct gang_hdfs_path *path, const char *text, struct gang_error *error)
{
    if (gang_hdfs_path_parse(path, text, error) < 0)
        return -1;
    if (path->is_in_mount_table)
        return gang_fail_as(error, GANG_ERROR_DENIED, "%s is a mount point, or holds one", text);
    return 0;
}

/* For the operations that may answer with a plain no. Returns whether it said yes. */
static int order(const struct gang_hdfs_path *path, const struct gang_webhdfs_call *call,
                 struct gang_error *error)
{
    json_auto_t *answer = gang_webhdfs_ask(path, call, error);
    return answer ? !json_is_false(json_object_get(answer, "boolean")) : -1;
}

static int fail_refused(struct gang_error *error)
{
    return gang_fail_as(error, GANG_ERROR_STORAGE, "the NameNode refused, and gave no reason");
}

int gang_hdfs_make_folder(const char *text, struct gang_error *error)
{
    GANG_AUTO_HDFS_PATH struct gang_hdfs_path path;
    if (gang_hdfs_path_parse(&path, text, error) < 0)
        return -1;
    if (path.mounted)
        return 0;
    struct gang_label mode = gang_webhdfs_mode(ACCESSPERMS & ~path.cluster->umask);
    const struct gang_webhdfs_call call = {
        "PUT", "MKDIRS", {"permission", mode.text, "unmaskedpermission", "777"}};
    int made = order(&path, &call, error);
    return made ? GANG_MIN(made, 0) : fail_refused(error);
}

int gang_hdfs_remove(const char *text, bool with_contents, struct gang_error *error)
{
    GANG_AUTO_HDFS_PATH struct gang_hdfs_path path;
    if (parse_to_change(&path, text, error) < 0)
        return -1;
    const struct gang_webhdfs_call call = {
        "DELETE", "DELETE", {"recursive", with_contents ? "true" : "false"}};
    int removed = order(&path, &call, error);
    if (removed)
        return GANG_MIN(removed, 0);
    return gang_hdfs_stat(text, &(struct gang_fs_status){0}, error) < 0 ? -1 : fail_refused(error);
}

static bool is_same_namenode(const struct gang_namenode *one, const struct gang_namenode *other)
{
    if (*one->rpc_address && gang_text_is(one->rpc_address, other->rpc_address))
        return true;
    return !one->is_guess && !other->is_guess && gang_text_is(one->address, other->address);
}

static bool share_a_namenode(const struct gang_cluster *one, const struct gang_cluster *other)
{
    for (int i = 0; i < one->namenode_count; i++)
        for (int k = 0; k < other->namenode_count; k++)
            if (is_same_namenode(&one->namenodes[i], &other->namenodes[k]))
                return true;
    return false;
}

static bool is_same_cluster(const struct gang_hdfs_path *one, const struct gang_hdfs_path *other)
{
    if (share_a_namenode(one->cluster, other->cluster))
        return true;
    /* Any call confirms an address that was guessed. */
    struct gang_error ignored;
    json_decref(gang_hdfs_ask_status(one, &(struct gang_fs_status){0}, &ignored));
    json_decref(gang_hdfs_ask_status(other, &(struct gang_fs_status){0}, &ignored));
    return share_a_namenode(one->cluster, other->cluster);
}

int gang_hdfs_rename(const char *from, const char *to, bool replace, struct gang_error *error)
{
    GANG_AUTO_HDFS_PATH struct gang_hdfs_path source = {0};
    GANG_AUTO_HDFS_PATH struct gang_hdfs_path target = {0};
    if (parse_to_change(&source, from, error) < 0 || parse_to_change(&target, to, error) < 0)
        return -1;
    if (!is_same_cluster(&target, &source))
        return gang_fail_as(error, GANG_ERROR_ARGUMENT, "they are on different clusters");
    /* With an option, a refusal has a reason, and a folder at `to` is not moved into. */
    const struct gang_webhdfs_call call = {
        "PUT",
        "RENAME",
        {"destination", target.inner, "renameoptions", replace ? "OVERWRITE" : "NONE"}};
    int renamed = order(&source, &call, error);
    return renamed ? GANG_MIN(renamed, 0) : fail_refused(error);
}
