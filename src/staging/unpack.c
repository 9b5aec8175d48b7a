/* libarchive only reads here. Its writer needs libacl, which Debian has no static build of. */
#include "staging/unpack.h"

#include "base/file.h"
#include "base/memory.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <string.h>

struct feed {
    gang_unpack_source *source;
    void *owner;
    struct gang_error *error;
    bool has_failed;
};

static la_ssize_t read_more(struct archive *archive, void *owner, const void **bytes)
{
    struct feed *feed = owner;
    ssize_t size = feed->source(feed->owner, bytes, feed->error);
    feed->has_failed = size < 0;
    return size;
}

static int fail_archive(struct archive *archive, const struct feed *feed)
{
    if (feed->has_failed)
        return -1;
    return gang_fail(feed->error, "%s", archive_error_string(archive) ?: "it is damaged");
}

static int write_file(struct archive *archive, struct archive_entry *entry, const char *path,
                      const struct feed *feed)
{
    GANG_AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                                  archive_entry_perm(entry) & S_IXUSR ? ACCESSPERMS : DEFFILEMODE);
    if (fd < 0)
        return gang_fail_errno(feed->error, "cannot write %s", path);
    if (archive_read_data_into_fd(archive, fd) < ARCHIVE_WARN)
        return fail_archive(archive, feed);
    const struct timespec time = {archive_entry_mtime(entry)}; /* by which Python trusts a .pyc */
    futimens(fd, (const struct timespec[]){time, time});
    return 0;
}

static int write_entry(struct archive *archive, struct archive_entry *entry, const char *folder,
                       const struct feed *feed)
{
    const char *name = archive_entry_pathname(entry) ?: "";
    GANG_AUTO_FREE char *path = gang_format("%s/%s", folder, name);
    GANG_AUTO_FREE char *steps = gang_format("/%s/", name);
    if (strstr(steps, "/../"))
        return gang_fail(feed->error, "it holds %s, which leads out of its folder", name);
    bool is_folder = archive_entry_filetype(entry) == AE_IFDIR;
    GANG_AUTO_FREE char *parent = gang_format(
        "%.*s", (int)(is_folder ? strlen(path) : (size_t)(strrchr(path, '/') - path)), path);
    if (gang_folder_make_as(parent, ACCESSPERMS) < 0)
        return gang_fail_errno(feed->error, "cannot make %s", parent);
    if (is_folder)
        return 0;
    unlink(path); /* a container that starts again finds what it left */
    GANG_AUTO_FREE char *twin = archive_entry_hardlink(entry)
                                    ? gang_format("%s/%s", folder, archive_entry_hardlink(entry))
                                    : NULL;
    if (!twin && !archive_entry_symlink(entry))
        return write_file(archive, entry, path, feed);
    if ((twin ? link(twin, path) : symlink(archive_entry_symlink(entry), path)) < 0)
        return gang_fail_errno(feed->error, "cannot make the link %s", path);
    return 0;
}

int gang_unpack(gang_unpack_source *source, void *owner, const char *folder,
                struct gang_error *error)
{
    struct feed feed = {source, owner, error};
    struct archive *archive = gang_must(archive_read_new());
    archive_read_support_filter_gzip(archive);
    archive_read_support_format_tar(archive);
    int state = archive_read_open(archive, &feed, NULL, read_more, NULL), result = 0;
    struct archive_entry *entry;
    /* It warns of a name that is not in the locale's letters, and then gives its bytes. */
    while (result == 0 && state >= ARCHIVE_WARN &&
           (state = archive_read_next_header(archive, &entry)) != ARCHIVE_EOF)
        if (state == ARCHIVE_OK || state == ARCHIVE_WARN)
            result = write_entry(archive, entry, folder, &feed);
    if (state < ARCHIVE_WARN)
        result = fail_archive(archive, &feed);
    archive_read_free(archive);
    return result;
}
