#include "outputs/scan.h"

#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "host/process_tree.h"
#include "journal/snapshots.h"
#include "spec/output_patterns.h"

#include <dirent.h>
#include <fcntl.h>
#include <fts.h>
#include <stdio.h>

#define SYSTEM_FOLDERS                                                                             \
    "bin boot dev etc gangline home lib lib32 lib64 libx32 media mnt opt proc root run sbin srv "  \
    "sys tmp usr var"

struct rules {
    const json_t *patterns;
    const char *snapshots;
    bool is_root, is_home; /* the working folder is that, as in many an image */
};

struct gang_label gang_file_stamp(const struct stat *facts)
{
    struct gang_label stamp;
    snprintf(stamp.text, sizeof stamp.text, "%jx %jx %jx %jx.%lx", (uintmax_t)facts->st_dev,
             (uintmax_t)facts->st_ino, (uintmax_t)facts->st_size, (uintmax_t)facts->st_ctim.tv_sec,
             facts->st_ctim.tv_nsec);
    return stamp;
}

static bool is_working_folder(const char *path)
{
    struct stat ours, theirs;
    return path && stat(".", &ours) == 0 && stat(path, &theirs) == 0 &&
           ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino;
}

/* Caches and credentials are no outputs, though they may come to lie below the working folder. */
static bool is_wanted_by_default(const struct rules *rules, const FTSENT *found)
{
    if (found->fts_level > 1)
        return true;
    if (rules->is_root && gang_text_is_among(found->fts_name, SYSTEM_FOLDERS))
        return false;
    return !rules->is_home || found->fts_name[0] != '.';
}

/* Other tasks and runs may keep their snapshots in the same working folder. */
static bool leads_to_own_snapshots(const struct rules *rules, const char *path)
{
    if (!rules->snapshots)
        return false;
    GANG_AUTO_FREE char *own = gang_format("%s/", rules->snapshots);
    GANG_AUTO_FREE char *found = gang_format("%s/", path);
    return gang_text_starts(found, own) || gang_text_starts(own, found);
}

static bool is_wanted(const struct rules *rules, const FTSENT *found, const char *path)
{
    if (gang_text_is(found->fts_name, "__pycache__"))
        return false;
    if (gang_text_is(path, GANG_SNAPSHOTS) || gang_is_snapshot(path))
        return leads_to_own_snapshots(rules, path);
    if (!rules->patterns)
        return is_wanted_by_default(rules, found);
    for (size_t i = 0; i < json_array_size(rules->patterns); i++) {
        const char *pattern = gang_json_text_at(rules->patterns, i);
        if (found->fts_info == FTS_D || found->fts_info == FTS_DNR
                ? gang_output_pattern_enters(pattern, path)
                : gang_output_pattern_matches(pattern, path))
            return true;
    }
    return false;
}

static void add_found(json_t *files, const FTSENT *found, const char *path)
{
    int kind = found->fts_info;
    bool is_unreadable = kind == FTS_DNR || kind == FTS_NS || kind == FTS_ERR;
    if (kind == FTS_F || kind == FTS_SL)
        json_object_set_new_nocheck(files, path,
                                    json_string(gang_file_stamp(found->fts_statp).text));
    else if (is_unreadable && found->fts_errno != ENOENT && found->fts_errno != ENOTDIR)
        json_object_set_new_nocheck(files, path, json_string("unreadable"));
}

json_t *gang_outputs_scan(const json_t *patterns, const char *home, const char *snapshots)
{
    const struct rules rules = {patterns, snapshots, is_working_folder("/"),
                                is_working_folder(getenv("HOME")) || is_working_folder(home)};
    json_t *files = json_object();
    FTS *walk = gang_must(
        fts_open((char *[]){(char[]){"."}, NULL}, FTS_PHYSICAL | FTS_NOCHDIR | FTS_XDEV, NULL));
    for (FTSENT *found; (found = fts_read(walk));) {
        if (found->fts_level == FTS_ROOTLEVEL || found->fts_info == FTS_DP)
            continue;
        const char *path = found->fts_path + strlen("./");
        if (!is_wanted(&rules, found, path))
            fts_set(walk, found, FTS_SKIP);
        else
            add_found(files, found, path);
    }
    fts_close(walk);
    return files;
}

static void add_open_files(json_t *stamps, pid_t pid)
{
    GANG_AUTO_FREE char *path = gang_format("/proc/%d/fd", (int)pid);
    DIR *folder = opendir(path);
    if (!folder)
        return;
    int fd = dirfd(folder);
    for (const struct dirent *entry; fd >= 0 && (entry = readdir(folder));) {
        /* The link's own mode tells how the file was opened. */
        struct stat link, file;
        if (fstatat(fd, entry->d_name, &link, AT_SYMLINK_NOFOLLOW) == 0 &&
            (link.st_mode & S_IWUSR) && fstatat(fd, entry->d_name, &file, 0) == 0 &&
            S_ISREG(file.st_mode))
            json_object_set(stamps, gang_file_stamp(&file).text, json_true());
    }
    closedir(folder);
}

json_t *gang_outputs_find_open(void)
{
    json_t *stamps = json_object();
    struct gang_pids pids = gang_tree_descendants();
    for (size_t i = 0; i < pids.count; i++)
        add_open_files(stamps, pids.items[i]);
    free(pids.items);
    return stamps;
}
