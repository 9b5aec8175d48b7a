/* The files of this machine, and of whatever is mounted on it. */
#include "fs/table.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

struct writer {
    struct gang_fs_writer common;
    int fd;
};

static int fail(struct gang_error *error)
{
    static const enum gang_error_code codes[] = {
        [ENOENT] = GANG_ERROR_NOT_FOUND,    [EACCES] = GANG_ERROR_DENIED,
        [EPERM] = GANG_ERROR_DENIED,        [EEXIST] = GANG_ERROR_EXISTS,
        [EISDIR] = GANG_ERROR_IS_FOLDER,    [ENOTDIR] = GANG_ERROR_NOT_FOLDER,
        [ENOTEMPTY] = GANG_ERROR_NOT_EMPTY,
    };
    bool known = (size_t)errno < GANG_COUNT(codes) && codes[errno];
    return gang_fail_as(error, known ? codes[errno] : GANG_ERROR_STORAGE, "%s", strerror(errno));
}

static struct gang_fs_status status_of(const struct stat *facts)
{
    return (struct gang_fs_status){
        .size = S_ISREG(facts->st_mode) ? (uint64_t)facts->st_size : 0,
        .modified_ns = (int64_t)facts->st_mtim.tv_sec * 1000000000 + facts->st_mtim.tv_nsec,
        .identity = facts->st_ino,
        .device = facts->st_dev,
        .mode = (int)(facts->st_mode & ACCESSPERMS),
        .is_folder = S_ISDIR(facts->st_mode),
        .is_special = !S_ISDIR(facts->st_mode) && !S_ISREG(facts->st_mode)};
}

static int local_stat(const char *path, struct gang_fs_status *status, struct gang_error *error)
{
    struct stat facts;
    bool is_link = lstat(gang_fs_local_path(path), &facts) == 0 && S_ISLNK(facts.st_mode);
    if (stat(gang_fs_local_path(path), &facts) < 0)
        return fail(error);
    *status = status_of(&facts);
    status->is_link = is_link;
    return 0;
}

static int list_entries(DIR *folder, const char *path, struct gang_fs_listing *listing,
                        struct gang_error *error)
{
    int fd = dirfd(folder);
    for (const struct dirent *entry; fd >= 0 && (errno = 0, entry = readdir(folder));) {
        const char *name = entry->d_name;
        struct stat own, target;
        if (gang_text_is(name, ".") || gang_text_is(name, ".."))
            continue;
        if (fstatat(fd, name, &own, AT_SYMLINK_NOFOLLOW) < 0) {
            if (errno == ENOENT)
                continue; /* it has just been removed */
            return fail(error);
        }
        bool leads_on = S_ISLNK(own.st_mode) && fstatat(fd, name, &target, 0) == 0;
        struct gang_fs_status status = status_of(leads_on ? &target : &own);
        status.is_link = S_ISLNK(own.st_mode);
        if (gang_fs_listing_add(listing, gang_fs_join(path, name), &status, error) < 0)
            return -1;
    }
    return errno ? fail(error) : 0;
}

static int local_list(const char *path, struct gang_fs_listing *listing, struct gang_error *error)
{
    DIR *folder = opendir(gang_fs_local_path(path));
    if (!folder)
        return fail(error);
    int result = list_entries(folder, path, listing, error);
    closedir(folder);
    return result;
}

static int local_make_folder(const char *path, struct gang_error *error)
{
    return gang_folder_make_as(gang_fs_local_path(path), ACCESSPERMS) < 0 ? fail(error) : 0;
}

static int local_remove(const char *path, bool with_contents, struct gang_error *error)
{
    path = gang_fs_local_path(path);
    if (remove(path) == 0)
        return 0;
    GANG_AUTO_FREE char *real = with_contents && errno == ENOTEMPTY ? realpath(path, NULL) : NULL;
    return real && gang_folder_remove(real) == 0 ? 0 : fail(error);
}

static int local_rename(const char *from, const char *to, bool replace, struct gang_error *error)
{
    from = gang_fs_local_path(from);
    to = gang_fs_local_path(to);
    if (replace)
        return rename(from, to) < 0 ? fail(error) : 0;
    if (renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE) == 0)
        return 0;
    if (errno != EINVAL && errno != ENOSYS)
        return fail(error);
    /* NFS and FUSE do not know the flag, nor Linux before 3.15 the call. */
    errno = EEXIST;
    return access(to, F_OK) == 0 || rename(from, to) < 0 ? fail(error) : 0;
}

static struct gang_fs_reader *local_open(const char *path, struct gang_error *error)
{
    /* Without O_NONBLOCK, a named pipe would hold us here. */
    GANG_AUTO_CLOSE int fd = open(gang_fs_local_path(path), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat facts;
    struct gang_fs_reader *reader =
        fd >= 0 && fstat(fd, &facts) == 0 ? malloc(sizeof *reader) : NULL;
    if (!reader) {
        fail(error);
        return NULL;
    }
    *reader = (struct gang_fs_reader){.status = status_of(&facts), gang_take_fd(&fd)};
    return reader;
}

static ssize_t local_read(struct gang_fs_reader *reader, uint64_t offset, void *buffer, size_t size,
                          uint64_t until, struct gang_error *error)
{
    ssize_t got = TEMP_FAILURE_RETRY(pread(reader->fd, buffer, size, (off_t)offset));
    if (got == 0)
        return gang_fail_as(error, GANG_ERROR_STORAGE, "it has been cut short since it was opened");
    return got < 0 ? fail(error) : got;
}

static json_t *local_locate(struct gang_fs_reader *reader, struct gang_error *error)
{
    json_t *none = json_array();
    if (!none)
        gang_fail_memory(error);
    return none;
}

static void local_close(struct gang_fs_reader *reader)
{
    close(reader->fd);
}

static struct gang_fs_writer *local_create(const char *path, bool exists, int mode,
                                           struct gang_error *error)
{
    int flags = O_WRONLY | O_CLOEXEC | (exists ? O_APPEND : O_CREAT | O_EXCL);
    struct writer *writer = malloc(sizeof *writer);
    if (writer)
        writer->fd = open(gang_fs_local_path(path), flags, mode < 0 ? DEFFILEMODE : (mode_t)mode);
    if (writer && writer->fd >= 0) {
        if (!exists && mode >= 0)
            fchmod(writer->fd, (mode_t)mode); /* past the umask */
        return &writer->common;
    }
    fail(error);
    free(writer);
    return NULL;
}

static int local_write(struct gang_fs_writer *writer, const char *path, const void *bytes,
                       size_t size, struct gang_error *error)
{
    return gang_file_write_all(((struct writer *)writer)->fd, bytes, size) < 0 ? fail(error) : 0;
}

static int local_store(struct gang_fs_writer *writer, const char *path, struct gang_error *error)
{
    bool stored = fsync(((struct writer *)writer)->fd) == 0;
    return stored || errno == EINVAL || errno == ENOSYS ? 0 : fail(error);
}

static void local_release(struct gang_fs_writer *writer)
{
    close(((struct writer *)writer)->fd);
}

const struct gang_fs gang_local_fs = {
    .stat = local_stat,
    .list = local_list,
    .make_folder = local_make_folder,
    .remove = local_remove,
    .rename = local_rename,
    .open = local_open,
    .read = local_read,
    .locate = local_locate,
    .close = local_close,
    .create = local_create,
    .write = local_write,
    .store = local_store,
    .release = local_release,
};
