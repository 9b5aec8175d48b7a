/* The view is a new root in a mount namespace, with an overlay for each file system. It is built
 * from a tmpfs that holds the machine's root at OLD, the new one at NEW, and the upper layers. NEW
 * starts empty, so what cannot be put there safely is missing, and never writable. */
#include "host/overlay.h"

#include "base/file.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <mntent.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>

#define OLD "/old"
#define NEW "/new"

/* Paths here are the machine's own, with "" for its root. */
struct view {
    json_t *mounts;  /* an object, from each mount point to whether it is an automounter's */
    json_t *folders; /* where programs usually write, as the keys of an object */
    int layers;      /* made so far */
    struct gang_error *error;
};

static int mirror(struct view *view, const char *path);

static bool is_beneath(const char *path, const char *folder)
{
    return gang_text_starts(path, folder) && path[strlen(folder)] == '/';
}

static void add_folder(json_t *folders, const char *path)
{
    GANG_AUTO_FREE char *real = path ? realpath(path, NULL) : NULL;
    if (real)
        json_object_set_nocheck(folders, real, json_true());
}

static int list_mounts(json_t *mounts)
{
    FILE *table = setmntent("/proc/self/mounts", "re");
    if (!table)
        return -1;
    for (const struct mntent *entry; (entry = getmntent(table));)
        if (!gang_text_is(entry->mnt_dir, "/"))
            json_object_set_nocheck(mounts, entry->mnt_dir,
                                    json_boolean(gang_text_is(entry->mnt_type, "autofs")));
    endmntent(table);
    return 0;
}

static bool has_mounts_beneath(const struct view *view, const char *folder)
{
    const char *point;
    const json_t *value;
    json_object_foreach(view->mounts, point, value)
        if (is_beneath(point, folder))
            return true;
    return false;
}

/* Makes the folder `made`, with the rights and if possible the owner of the machine's `path`. */
static void imitate_folder(const char *made, const char *path)
{
    GANG_AUTO_FREE char *source = gang_format(OLD "%s", path);
    struct stat status;
    if (stat(source, &status) < 0 || (mkdir(made, S_IRWXU) < 0 && errno != EEXIST))
        return;
    bool is_same_owner = chown(made, status.st_uid, status.st_gid) == 0;
    chmod(made, (status.st_mode & ALLPERMS) | (is_same_owner ? 0 : S_IRWXU));
}

/* In a user namespace the kernel cannot copy up a folder of another user's, such as /var/tmp, so
 * the usual ones are in the upper layer from the start. */
static void prepare_upper(const struct view *view, const char *upper, const char *path)
{
    imitate_folder(upper, path);
    const char *folder;
    const json_t *value;
    json_object_foreach(view->folders, folder, value) {
        for (size_t end = strlen(path); is_beneath(folder, path) && folder[end];) {
            end += 1 + strcspn(folder + end + 1, "/");
            GANG_AUTO_FREE char *part = gang_format("%.*s", (int)end, folder);
            GANG_AUTO_FREE char *made = gang_format("%s%s", upper, part + strlen(path));
            imitate_folder(made, part);
        }
    }
}

static bool overlay(struct view *view, const char *path, const char *source, const char *target)
{
    /* The first lets root rename folders, the second is for a user, and old kernels know neither.
     */
    static const char *const extras[] = {",redirect_dir=on", ",userxattr", ""};
    GANG_AUTO_FREE char *upper = gang_format("/upper%d", view->layers);
    GANG_AUTO_FREE char *work = gang_format("/work%d", view->layers++);
    /* As ".", the lower layer's name needs no escapes. */
    if (chdir(source) < 0 || mkdir(work, S_IRWXU) < 0)
        return false;
    prepare_upper(view, upper, path);
    for (size_t i = 0; i < GANG_COUNT(extras); i++) {
        GANG_AUTO_FREE char *options =
            gang_format("lowerdir=.,upperdir=%s,workdir=%s%s", upper, work, extras[i]);
        if (mount("overlay", target, "overlay", 0, options) == 0)
            return true;
    }
    return false;
}

static int bind_read_only(struct view *view, const char *source, const char *target)
{
    struct statvfs status;
    if (statvfs(source, &status) < 0 || mount(source, target, NULL, MS_BIND, NULL) < 0)
        return 0;
    /* A user may not lift these, and a remount would. */
    unsigned long kept = status.f_flag & (MS_NOSUID | MS_NODEV | MS_NOEXEC);
    if (mount(NULL, target, NULL, MS_BIND | MS_REMOUNT | MS_RDONLY | kept, NULL) < 0)
        return gang_fail_errno(view->error, "cannot make %s read-only", source + strlen(OLD));
    return 0;
}

/* Mirrors each mount beneath `folder` that has no other between itself and that folder. */
static int mirror_mounts(struct view *view, const char *folder)
{
    const char *point;
    const json_t *value;
    json_object_foreach(view->mounts, point, value) {
        if (!is_beneath(point, folder))
            continue;
        const char *slash = point + strlen(folder);
        while ((slash = strchr(slash + 1, '/')) &&
               !json_object_getn(view->mounts, point, (size_t)(slash - point)))
            continue;
        if (!slash && mirror(view, point) < 0)
            return -1;
    }
    return 0;
}

/* Adds the names in `folder` that lead to `paths`, for a folder that may not be listed. */
static void add_leading_names(json_t *names, const char *folder, json_t *paths)
{
    const char *path;
    const json_t *value;
    json_object_foreach(paths, path, value) {
        if (!is_beneath(path, folder))
            continue;
        const char *name = path + strlen(folder) + 1;
        json_object_setn_nocheck(names, name, strcspn(name, "/"), json_true());
    }
}

static int mirror_entries(struct view *view, const char *folder, const char *source)
{
    json_auto_t *names = json_object();
    add_leading_names(names, folder, view->mounts);
    add_leading_names(names, folder, view->folders);
    DIR *listing = opendir(source);
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        if (!gang_text_is(entry->d_name, ".") && !gang_text_is(entry->d_name, ".."))
            json_object_set_nocheck(names, entry->d_name, json_true());
    if (listing)
        closedir(listing);
    const char *name;
    const json_t *value;
    json_object_foreach(names, name, value) {
        GANG_AUTO_FREE char *path = gang_format("%s/%s", folder, name);
        if (*name && mirror(view, path) < 0)
            return -1;
    }
    return 0;
}

static int mirror_folder(struct view *view, const char *path, const char *source,
                         const char *target)
{
    if (gang_text_is(path, "/proc") || gang_text_is(path, "/sys") || gang_text_is(path, "/dev")) {
        if (mount(source, target, NULL, MS_BIND | MS_REC, NULL) < 0)
            return gang_fail_errno(view->error, "cannot mount %s", path);
        return gang_text_is(path, "/dev") ? mirror(view, "/dev/shm") : 0;
    }
    /* To enter an automounter's folder would wait for a mount that cannot arrive here. */
    bool is_automatic = json_is_true(json_object_get(view->mounts, path));
    if (!is_automatic && overlay(view, path, source, target))
        return mirror_mounts(view, path);
    /* A user may not overlay a folder with mounts in it, since that would show what they hide. */
    if (has_mounts_beneath(view, path))
        return mirror_entries(view, path, source);
    return is_automatic ? 0 : bind_read_only(view, source, target);
}

static int mirror(struct view *view, const char *path)
{
    GANG_AUTO_FREE char *source = gang_format(OLD "%s", path);
    GANG_AUTO_FREE char *target = gang_format(NEW "%s", path);
    struct stat status;
    if (lstat(source, &status) < 0)
        return 0; /* it has gone, or is not ours to see */
    if (S_ISDIR(status.st_mode)) {
        if (access(target, F_OK) < 0)
            imitate_folder(target, path);
        return mirror_folder(view, path, source, target);
    }
    if (S_ISLNK(status.st_mode)) {
        char link[PATH_MAX] = "";
        if (readlink(source, link, sizeof link - 1) > 0 && symlink(link, target) < 0 &&
            errno != EEXIST)
            return gang_fail_errno(view->error, "cannot copy the link %s", path);
        return 0;
    }
    mknod(target, S_IFREG, 0); /* something to mount on */
    return bind_read_only(view, source, target);
}

/* A user gets the right to mount from a user namespace, in which the user's ids are the same. */
static int enter_namespaces(void)
{
    GANG_AUTO_FREE char *user = gang_format("%u %u 1", geteuid(), geteuid());
    GANG_AUTO_FREE char *group = gang_format("%u %u 1", getegid(), getegid());
    if (unshare(CLONE_NEWNS) < 0 && (unshare(CLONE_NEWUSER | CLONE_NEWNS) < 0 ||
                                     gang_file_poke("/proc/self", "setgroups", "deny") < 0 ||
                                     gang_file_poke("/proc/self", "uid_map", user) < 0 ||
                                     gang_file_poke("/proc/self", "gid_map", group) < 0))
        return -1;
    return mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL);
}

/* With the namespace's capabilities, we would be closed to our own children under /proc. */
static int drop_capabilities(void)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    return geteuid() == 0 ? 0 : (int)syscall(SYS_capset, &header, none);
}

/* Makes a tmpfs the root, with the machine's at OLD. */
static int enter_scratch(void)
{
    if (mount("gangline", "/tmp", "tmpfs", 0, "mode=755") < 0)
        return -1;
    if (mkdir("/tmp" OLD, S_IRWXU) == 0 && syscall(SYS_pivot_root, "/tmp", "/tmp" OLD) == 0)
        return 0;
    int cause = errno;
    umount2("/tmp", MNT_DETACH);
    errno = cause;
    return -1;
}

static int build(struct view *view, const char *kept)
{
    imitate_folder(NEW, "");
    if (mount(NEW, NEW, NULL, MS_BIND, NULL) < 0)
        return gang_fail_errno(view->error, "cannot make a new root");
    if (mirror(view, "") < 0)
        return -1;
    GANG_AUTO_FREE char *source = gang_format(OLD "%s", kept ? kept : "");
    GANG_AUTO_FREE char *target = gang_format(NEW "%s", kept ? kept : "");
    if (kept && mount(source, target, NULL, MS_BIND, NULL) < 0)
        return gang_fail_errno(view->error, "cannot mount %s", kept);
    if (chdir(NEW) < 0 || syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0)
        return gang_fail_errno(view->error, "cannot change to the new root");
    return 0;
}

static int enter(const char *kept, struct gang_error *error)
{
    json_auto_t *mounts = json_object();
    json_auto_t *folders = json_object();
    GANG_AUTO_FREE char *here = getcwd(NULL, 0);
    GANG_AUTO_FREE char *real_kept = kept ? realpath(kept, NULL) : NULL;
    if (!here || (kept && !real_kept))
        return gang_fail_errno(error, "cannot find %s", here ? kept : "the current folder");
    const char *usual[] = {here, real_kept, getenv("HOME"), getenv("TMPDIR"), "/tmp", "/var/tmp"};
    for (size_t i = 0; i < GANG_COUNT(usual); i++)
        add_folder(folders, usual[i]);
    if (enter_namespaces() < 0 || list_mounts(mounts) < 0 || enter_scratch() < 0)
        return gang_fail_errno(error, "this system allows no mount namespace");

    int result = build(&(struct view){mounts, folders, .error = error}, real_kept);
    if (result < 0 && chroot(OLD) < 0) /* so that the caller can still record its failure */
        return -1;
    if (chdir(here) < 0 || drop_capabilities() < 0)
        return result < 0 ? -1 : gang_fail_errno(error, "cannot return to %s", here);
    return result;
}

int gang_overlay_enter(const char *kept, struct gang_error *error)
{
    static bool is_inside;
    is_inside = is_inside || enter(kept, error) == 0;
    if (!is_inside)
        return gang_fail(error,
                         "cannot keep the trial from writing over your files (%s); point the "
                         "script's output at a scratch folder, and pass --keep-writes",
                         error->text);
    return 0;
}
