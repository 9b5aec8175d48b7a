/* From a path to its file system, and what is the same on all of them. */
#include "fs/table.h"

#include "base/memory.h"

#include <string.h>

const struct gang_fs *gang_fs_of(const char *path, struct gang_error *error)
{
    static const struct gang_fs *const tables[] = {
        [GANG_FS_LOCAL] = &gang_local_fs,
        [GANG_FS_HDFS] = &gang_hdfs,
        [GANG_FS_FSSPEC] = &gang_fsspec,
    };
    return tables[gang_fs_kind_of(path, error)];
}

int gang_fs_stat(const char *path, struct gang_fs_status *status, struct gang_error *error)
{
    const struct gang_fs *fs = gang_fs_of(path, error);
    return fs && fs->stat(path, status, error) == 0 ? 0 : gang_fail_in(error, "%s", path);
}

int gang_fs_measure_all(struct gang_fs_entry *files, size_t count, struct gang_error *error)
{
    const struct gang_fs *fs = gang_fs_of(files[0].path, error);
    if (!fs)
        return -1;
    return fs->measure ? fs->measure(files, count, error) : 0;
}

int gang_fs_measure(const char *path, struct gang_fs_status *status, struct gang_error *error)
{
    struct gang_fs_entry file = {(char *)path};
    if (gang_fs_stat(path, &file.status, error) < 0)
        return -1;
    if (!file.status.is_folder && gang_fs_measure_all(&file, 1, error) < 0)
        return -1;
    *status = file.status;
    return 0;
}

static int by_name(const void *one, const void *other)
{
    return strcmp(((const struct gang_fs_entry *)one)->name,
                  ((const struct gang_fs_entry *)other)->name);
}

int gang_fs_list(const char *path, struct gang_fs_listing *listing, struct gang_error *error)
{
    const struct gang_fs *fs = gang_fs_of(path, error);
    size_t first = listing->count;
    if (!fs || fs->list(path, listing, error) < 0)
        return gang_fail_in(error, "cannot list %s", path);
    if (listing->count > first)
        qsort(listing->entries + first, listing->count - first, sizeof *listing->entries, by_name);
    return 0;
}

int gang_fs_make_folder(const char *path, struct gang_error *error)
{
    const struct gang_fs *fs = gang_fs_of(path, error);
    if (fs && fs->make_folder(path, error) == 0)
        return 0;
    return gang_fail_in(error, "cannot make %s", path);
}

int gang_fs_remove(const char *path, bool with_contents, struct gang_error *error)
{
    const struct gang_fs *fs = gang_fs_of(path, error);
    if (fs && fs->remove(path, with_contents, error) == 0)
        return 0;
    return gang_fail_in(error, "cannot remove %s", path);
}

int gang_fs_trash(const char *path, char **place, struct gang_error *error)
{
    const struct gang_fs *fs = gang_fs_of(path, error);
    if (fs && !fs->trash)
        return 0;
    int moved = fs ? fs->trash(path, place, error) : -1;
    return moved < 0 ? gang_fail_in(error, "cannot move %s to the trash", path) : moved;
}

static int rename_path(const char *from, const char *to, bool replace, struct gang_error *error)
{
    const struct gang_fs *fs = gang_fs_of(from, error);
    const struct gang_fs *other = fs ? gang_fs_of(to, error) : NULL;
    if (other && other != fs)
        gang_fail_as(error, GANG_ERROR_ARGUMENT, "they are on different file systems");
    else if (other && fs->rename(from, to, replace, error) == 0)
        return 0;
    return gang_fail_in(error, "cannot rename %s to %s", from, to);
}

int gang_fs_rename(const char *from, const char *to, struct gang_error *error)
{
    return rename_path(from, to, true, error);
}

int gang_fs_rename_new(const char *from, const char *to, struct gang_error *error)
{
    return rename_path(from, to, false, error);
}

struct gang_fs_reader *gang_fs_open(const char *path, struct gang_error *error)
{
    const struct gang_fs *fs = gang_fs_of(path, error);
    struct gang_fs_reader *reader = fs ? fs->open(path, error) : NULL;
    if (reader) {
        reader->fs = fs;
        if (reader->status.is_folder)
            gang_fail_as(error, GANG_ERROR_IS_FOLDER, "it is a folder");
        else if (reader->status.is_special)
            gang_fail_as(error, GANG_ERROR_STORAGE, "it is a pipe or a device; save it to a file");
        else if (!(reader->path = strdup(path)))
            gang_fail_memory(error);
        else
            return reader;
    }
    gang_fs_close(reader);
    gang_fail_in(error, "cannot read %s", path);
    return NULL;
}

void gang_fs_close(struct gang_fs_reader *reader)
{
    if (!reader)
        return;
    reader->fs->close(reader);
    free(reader->path);
    free(reader);
}

ssize_t gang_fs_read(struct gang_fs_reader *reader, uint64_t offset, void *buffer, size_t size,
                     uint64_t until, struct gang_error *error)
{
    uint64_t end = reader->status.size;
    size = offset < end ? GANG_MIN(size, end - offset) : 0;
    until = until ? GANG_MIN(GANG_MAX(until, offset + size), end) : 0;
    for (size_t done = 0; done < size;) {
        ssize_t got = reader->fs->read(reader, offset + done, (char *)buffer + done, size - done,
                                       until, error);
        if (got < 0)
            return gang_fail_in(error, "cannot read %s at byte %llu", reader->path,
                                (unsigned long long)offset + done);
        done += (size_t)got;
    }
    return (ssize_t)size;
}

json_t *gang_fs_locate(struct gang_fs_reader *reader, struct gang_error *error)
{
    json_t *blocks = reader->fs->locate(reader, error);
    if (!blocks)
        gang_fail_in(error, "cannot find the blocks of %s", reader->path);
    return blocks;
}
