/* Writing a file so that it appears whole or not at all. */
#include "fs/table.h"

#include "base/memory.h"
#include "base/text.h"

#include <string.h>

/* Returns whether there is a file, with its status. */
static int check_target(const struct gang_fs *fs, const char *path, enum gang_fs_mode mode,
                        struct gang_fs_status *status, struct gang_error *error)
{
    if (path[strlen(path) - 1] == '/')
        return gang_fail_as(error, GANG_ERROR_IS_FOLDER, "it is the name of a folder");
    if (fs->stat(path, status, error) < 0)
        return error->code == GANG_ERROR_NOT_FOUND ? 0 : -1;
    if (status->is_folder)
        return gang_fail_as(error, GANG_ERROR_IS_FOLDER, "it is a folder");
    return mode == GANG_FS_NEW ? gang_fail_as(error, GANG_ERROR_EXISTS, "it exists already") : 1;
}

/* The process may change its folder before the draft is published. */
static char *settle(const struct gang_fs *fs, const char *path, bool follows_links)
{
    if (fs != &gang_local_fs)
        return strdup(path);
    path = gang_fs_local_path(path);
    if (follows_links)
        return realpath(path, NULL);
    GANG_AUTO_FREE char *here = *path == '/' ? NULL : getcwd(NULL, 0);
    return gang_fs_join(here ? here : "", path);
}

static struct gang_fs_writer *create(const char *path, enum gang_fs_mode mode,
                                     struct gang_error *error);

/* Another process may be doing the same. */
static int make_empty(const char *path, struct gang_error *error)
{
    struct gang_fs_writer *writer = create(path, GANG_FS_NEW, error);
    int result = writer ? gang_fs_flush(writer, error) : -1;
    gang_fs_release(writer);
    return result == 0 || error->code == GANG_ERROR_EXISTS ? 1 : -1;
}

static struct gang_fs_writer *create(const char *path, enum gang_fs_mode mode,
                                     struct gang_error *error)
{
    const struct gang_fs *fs = gang_fs_of(path, error);
    struct gang_fs_status status = {.mode = -1};
    int exists = fs ? check_target(fs, path, mode, &status, error) : -1;
    if (exists == 0 && mode == GANG_FS_APPEND && !fs->stores_whole_files)
        exists = make_empty(path, error);
    if (exists < 0)
        return NULL;
    bool in_place = exists && (mode == GANG_FS_APPEND || status.is_special);
    char *target = settle(fs, path, exists && !in_place);
    bool needs_draft = !in_place && !fs->stores_whole_files;
    char *draft = target && needs_draft ? gang_fs_name_draft(target) : NULL;

    struct gang_fs_writer *writer = NULL;
    if (!target || (needs_draft && !draft))
        gang_fail_errno(error, "cannot name a draft of it");
    else
        writer = fs->create(needs_draft ? draft : target, in_place, status.mode, error);
    if (writer) {
        *writer = (struct gang_fs_writer){fs, target, draft, .replaces = mode != GANG_FS_NEW};
    } else {
        free(target);
        free(draft);
    }
    return writer;
}

struct gang_fs_writer *gang_fs_create(const char *path, enum gang_fs_mode mode,
                                      struct gang_error *error)
{
    struct gang_fs_writer *writer = create(path, mode, error);
    if (!writer)
        gang_fail_in(error, "cannot write %s", path);
    return writer;
}

static const char *present_path(const struct gang_fs_writer *writer)
{
    return writer->draft ? writer->draft : writer->path;
}

static int outcome(const struct gang_fs_writer *writer, struct gang_error *error)
{
    if (!writer->failure.code)
        return 0;
    *error = writer->failure;
    return gang_fail_in(error, "cannot write %s", writer->path);
}

int gang_fs_write(struct gang_fs_writer *writer, const void *bytes, size_t size,
                  struct gang_error *error)
{
    if (!writer->failure.code && size &&
        writer->fs->write(writer, present_path(writer), bytes, size, error) < 0)
        writer->failure = *error;
    writer->written += size;
    return outcome(writer, error);
}

/* A rename whose answer is lost is asked for again, and then finds no draft. */
static int rename_draft(const struct gang_fs_writer *writer, struct gang_error *error)
{
    if (writer->fs->rename(writer->draft, writer->path, writer->replaces, error) == 0)
        return 0;
    struct gang_fs_status status;
    struct gang_error ignored;
    bool was_done = error->code == GANG_ERROR_NOT_FOUND && writer->fs == &gang_hdfs &&
                    writer->fs->stat(writer->path, &status, &ignored) == 0 &&
                    status.size == writer->written;
    return was_done ? 0 : -1;
}

int gang_fs_publish(struct gang_fs_writer *writer, struct gang_error *error)
{
    const struct gang_fs *fs = writer->fs;
    if (writer->failure.code)
        return outcome(writer, error);
    if (fs->store(writer, present_path(writer), error) < 0 ||
        (writer->draft && rename_draft(writer, error) < 0)) {
        writer->failure = *error;
        return outcome(writer, error);
    }
    free(writer->draft);
    writer->draft = NULL;
    return 0;
}

int gang_fs_flush(struct gang_fs_writer *writer, struct gang_error *error)
{
    writer->will_grow = true;
    return gang_fs_publish(writer, error);
}

void gang_fs_release(struct gang_fs_writer *writer)
{
    if (!writer)
        return;
    writer->fs->release(writer);
    struct gang_error ignored;
    if (writer->draft)
        writer->fs->remove(writer->draft, false, &ignored);
    free(writer->draft);
    free(writer->path);
    free(writer);
}
