#include "journal/object_store.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/json.h"
#include "base/memory.h"
#include "journal/url_home.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#ifndef FUSE_SUPER_MAGIC
#define FUSE_SUPER_MAGIC 0x65735546
#endif

enum {
    SILENT_BEATS = 4
};

bool gang_object_store_holds(const char *folder)
{
    if (gang_url_home())
        return true;
    /* Some of these take appends and locks, and keep both to themselves. */
    struct statfs store;
    if (statfs(folder, &store) == 0 && store.f_type == FUSE_SUPER_MAGIC)
        return true;
    GANG_AUTO_FREE char *path = gang_format("%s/probe", folder);
    GANG_AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    bool lacking = fd < 0 ? errno != ENOSPC && errno != EDQUOT : flock(fd, LOCK_EX | LOCK_NB) < 0;
    gang_close_at(&fd);
    unlink(path);
    return lacking;
}

int gang_object_store_put(const char *to, int from, off_t offset, off_t size,
                          struct gang_error *error)
{
    /* Readers should not meet half a file; but not every store can rename. */
    GANG_AUTO_FREE char *draft = gang_format("%s.draft", to);
    if (gang_file_copy(draft, from, offset, size) < 0)
        return gang_fail_errno(error, "cannot write %s", to);
    int result = gang_url_home_put(draft, to, error);
    if (result == 0 && rename(draft, to) == 0)
        return 0;
    unlink(draft);
    if (result == 0 && gang_file_copy(to, from, offset, size) < 0)
        return gang_fail_errno(error, "cannot write %s", to);
    return result;
}

int gang_object_store_remove(const char *path, struct gang_error *error)
{
    if (gang_url_home_remove(path, error) < 0)
        return -1;
    if (unlink(path) < 0 && gang_folder_remove(path) < 0)
        return gang_fail_errno(error, "cannot remove %s", path);
    return 0;
}

int gang_object_store_beat(const char *folder, const char *origin, struct gang_error *error)
{
    GANG_AUTO_FREE char *path = gang_format("%s/" GANG_OBJECT_STORE_ALIVE, folder);
    json_auto_t *alive =
        json_pack("{so sf}", "origin", gang_json_string(origin), "time", gang_wall_time());
    GANG_AUTO_CLOSE int fd = memfd_create("alive", MFD_CLOEXEC);
    if (fd < 0 || json_dumpfd(alive, fd, JSON_COMPACT) < 0)
        return gang_fail_errno(error, "cannot write %s", path);
    return gang_object_store_put(path, fd, 0, lseek(fd, 0, SEEK_CUR), error);
}

static json_t *read_alive(const char *folder)
{
    GANG_AUTO_BUFFER struct gang_buffer text = {0};
    if (gang_file_peek(&text, folder, GANG_OBJECT_STORE_ALIVE))
        return json_loads(text.data, 0, NULL);
    return NULL;
}

bool gang_object_store_is_silent(const char *folder)
{
    json_auto_t *alive = read_alive(folder);
    if (!alive) { /* a store may lack it for a moment while it is replaced */
        gang_sleep_ms(1000);
        alive = read_alive(folder);
    }
    return gang_wall_time() - gang_json_number(alive, "time") >
           SILENT_BEATS * GANG_OBJECT_STORE_BEAT_SECONDS;
}

char *gang_object_store_find_origin(const char *folder, int *hold)
{
    json_auto_t *alive = read_alive(folder);
    const char *origin = gang_json_text(alive, "origin");
    GANG_AUTO_CLOSE int fd = open(origin, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || flock(fd, LOCK_SH | LOCK_NB) < 0 || fstat(fd, &status) < 0 ||
        status.st_uid != geteuid() || status.st_nlink == 0)
        return NULL;
    *hold = gang_take_fd(&fd);
    return gang_format("%s", origin);
}

int gang_object_store_open_part(const char *folder, off_t offset)
{
    GANG_AUTO_FREE char *path =
        gang_format("%s/" GANG_OBJECT_STORE_PARTS "/%lld", folder, (long long)offset);
    return open(path, O_RDONLY | O_CLOEXEC);
}
