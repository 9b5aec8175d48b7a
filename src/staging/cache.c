#include "staging/cache.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"
#include "host/tool.h"
#include "journal/folder.h"
#include "staging/files.h"
#include "staging/manifest.h"

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum {
    DIGEST_SIZE = 20,
    OPEN_FOLDERS = 16,
    READ_SIZE = 256 << 10,
    KEPT_SECONDS = 30 * 24 * 3600,
    SETTLED_SECONDS = 2, /* a file that is newer may yet change within its clock's tick */
};

static const int64_t most_packed = 2LL << 30;

static void drop_unused(const char *cache)
{
    GANG_AUTO_FREE struct dirent **entries = NULL;
    for (int count = scandir(cache, &entries, NULL, NULL); count-- > 0; free(entries[count])) {
        GANG_AUTO_FREE char *path = gang_format("%s/%s", cache, entries[count]->d_name);
        struct stat facts;
        if (entries[count]->d_name[0] != '.' && lstat(path, &facts) == 0 &&
            (double)facts.st_mtime < gang_wall_time() - (double)KEPT_SECONDS)
            gang_folder_remove(path);
    }
}

/* The path of an entry, which counts as used if it is there. */
static char *locate(const char *name, const char *suffix, bool *is_there, struct gang_error *error)
{
    GANG_AUTO_FREE char *folder = gang_home_folder("cache", error);
    GANG_AUTO_FREE char *cache =
        folder && gang_folder_make(folder) == 0 ? realpath(folder, NULL) : NULL;
    if (!cache) {
        if (folder)
            gang_fail_errno(error, "cannot make %s", folder);
        return NULL;
    }
    char *path = gang_format("%s/%s%s", cache, name, suffix);
    if (!(*is_there = utimensat(AT_FDCWD, path, NULL, AT_SYMLINK_NOFOLLOW) == 0))
        drop_unused(cache);
    return path;
}

static int hash_file(crypto_generichash_state *hash, const char *path, struct gang_error *error)
{
    GANG_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    GANG_AUTO_FREE unsigned char *bytes = gang_must(malloc(READ_SIZE));
    ssize_t got = -1;
    while (fd >= 0 && (got = read(fd, bytes, READ_SIZE)) > 0)
        crypto_generichash_update(hash, bytes, (size_t)got);
    return got < 0 ? gang_fail_errno(error, "cannot read %s", path) : 0;
}

static struct gang_label finish_hash(crypto_generichash_state *hash)
{
    unsigned char digest[DIGEST_SIZE];
    struct gang_label label;
    crypto_generichash_final(hash, digest, sizeof digest);
    sodium_bin2hex(label.text, sizeof label.text, digest, sizeof digest);
    return label;
}

int gang_cache_digest(json_t *artifact, struct gang_error *error)
{
    const char *path = gang_json_text(artifact, "path");
    struct stat facts;
    if (stat(path, &facts) < 0)
        return gang_fail_errno(error, "cannot read %s", path);
    GANG_AUTO_FREE char *identity = gang_format(
        "%jx-%jx-%jx-%jx.%lx", (uintmax_t)facts.st_dev, (uintmax_t)facts.st_ino,
        (uintmax_t)facts.st_size, (uintmax_t)facts.st_ctime, (unsigned long)facts.st_ctim.tv_nsec);
    bool is_known;
    GANG_AUTO_FREE char *memo = locate(identity, ".digest", &is_known, error);
    struct gang_label digest = {""};
    if (!memo)
        return -1;
    if (!is_known || readlink(memo, digest.text, sizeof digest.text - 1) <= 0) {
        crypto_generichash_state hash;
        crypto_generichash_init(&hash, NULL, 0, DIGEST_SIZE);
        if (hash_file(&hash, path, error) < 0)
            return -1;
        digest = finish_hash(&hash);
        if ((double)facts.st_ctime < gang_wall_time() - (double)SETTLED_SECONDS &&
            symlink(digest.text, memo) < 0 && errno != EEXIST)
            return gang_fail_errno(error, "cannot write %s", memo);
    }
    return json_object_set_new(artifact, "digest", json_string(digest.text));
}

/* The order of the names counts too, which costs at worst a needless upload. */
static int digest_files(json_t *files, struct gang_label *digest, struct gang_error *error)
{
    crypto_generichash_state hash;
    crypto_generichash_init(&hash, NULL, 0, DIGEST_SIZE);
    int64_t total = 0;
    const char *name;
    const json_t *source;
    json_object_foreach(files, name, source) {
        const char *path = json_string_value(source);
        struct stat facts;
        if (stat(path, &facts) < 0)
            return gang_fail_errno(error, "cannot read %s", path);
        if ((total += facts.st_size) > most_packed)
            return gang_fail(error,
                             "with %s, the files to ship are more than %s; keep data where the "
                             "cluster can read it",
                             path, gang_size_label(most_packed).text);
        GANG_AUTO_FREE char *head =
            gang_format("%s/%jd/%o", name, (intmax_t)facts.st_size, facts.st_mode & S_IXUSR);
        crypto_generichash_update(&hash, (unsigned char *)head, strlen(head) + 1);
        if (hash_file(&hash, path, error) < 0)
            return -1;
    }
    *digest = finish_hash(&hash);
    return 0;
}

static char *make_draft(const char *path, struct gang_error *error)
{
    char *draft = gang_format("%s.XXXXXX", path);
    if (mkdtemp(draft))
        return draft;
    gang_fail_errno(error, "cannot make %s", draft);
    free(draft);
    return NULL;
}

/* tar is given a tree of links, and told to follow them. */
static int write_archive(json_t *files, const char *draft, const char *path,
                         struct gang_error *error)
{
    GANG_AUTO_FREE char *tree = gang_format("%s/tree", draft);
    GANG_AUTO_FREE char *archive = gang_format("%s/archive", draft);
    const char *name;
    const json_t *source;
    json_object_foreach(files, name, source) {
        GANG_AUTO_FREE char *link = gang_format("%s/%s", tree, name);
        GANG_AUTO_FREE char *folder = gang_format("%.*s", (int)(basename(link) - link), link);
        if (gang_folder_make_as(folder, ACCESSPERMS) < 0 ||
            symlink(json_string_value(source), link) < 0)
            return gang_fail_errno(error, "cannot ship %s as %s", json_string_value(source), name);
    }
    if (gang_tool_run(json_pack("[sss sss]", "tar", "-chzf", archive, "-C", tree, "."), error) < 0)
        return -1;
    return rename(archive, path) < 0 ? gang_fail_errno(error, "cannot write %s", path) : 0;
}

json_t *gang_cache_pack(json_t *files, const char *name, bool is_archive, struct gang_error *error)
{
    struct gang_label digest;
    bool is_there;
    GANG_AUTO_FREE char *path = digest_files(files, &digest, error) < 0
                                    ? NULL
                                    : locate(digest.text, ".tar.gz", &is_there, error);
    GANG_AUTO_FREE char *draft = path && !is_there ? make_draft(path, error) : NULL;
    if (draft) {
        is_there = write_archive(files, draft, path, error) == 0;
        gang_folder_remove(draft);
    }
    if (path && is_there)
        return json_pack("{ss so ss ss sb}", "name", name, "path", gang_json_string(path), "digest",
                         digest.text, "suffix", ".tar.gz", "is_archive", is_archive);
    return NULL;
}

/* Later runs get the same files, as they do on a cluster's node. */
static int protect(const char *path, const struct stat *facts, int kind, struct FTW *place)
{
    return kind == FTW_F ? chmod(path, S_IRUSR | S_IXUSR) : 0;
}

char *gang_cache_unpack(json_t *artifact, struct gang_error *error)
{
    bool is_there;
    GANG_AUTO_FREE char *path =
        gang_cache_digest(artifact, error) < 0
            ? NULL
            : locate(gang_json_text(artifact, "digest"), "", &is_there, error);
    GANG_AUTO_FREE char *draft = path && !is_there ? make_draft(path, error) : NULL;
    if (draft) {
        const char *archive = gang_json_text(artifact, "path");
        json_t *words = gang_text_starts(gang_json_text(artifact, "suffix"), ".t")
                            ? json_pack("[sssss]", "tar", "-xof", archive, "-C", draft)
                            : json_pack("[sssss]", "unzip", "-q", archive, "-d", draft);
        is_there = gang_tool_run(words, error) == 0;
        nftw(draft, protect, OPEN_FOLDERS, FTW_PHYS);
        utimensat(AT_FDCWD, draft, NULL, 0);
        if (!is_there || rename(draft, path) < 0) /* another run was quicker */
            gang_folder_remove(draft);
    }
    return path && is_there ? gang_format("%s", path) : NULL;
}

int gang_cache_make_tar(json_t *artifact, struct gang_error *error)
{
    if (gang_text_starts(gang_json_text(artifact, "suffix"), ".t"))
        return 0;
    json_auto_t *files = json_object();
    GANG_AUTO_FREE char *folder = gang_cache_unpack(artifact, error);
    if (!folder || gang_staging_add(files, folder, "", error) < 0)
        return -1;
    return json_object_update_new(
        artifact, gang_cache_pack(files, gang_json_text(artifact, "name"), true, error));
}
