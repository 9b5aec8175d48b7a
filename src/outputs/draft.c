#include "outputs/draft.h"

#include "base/file.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "journal/folder.h"
#include "journal/outputs.h"

#include <dirent.h>
#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <sys/stat.h>

#define DRAFT_PREFIX ".gangline-"

enum {
    SYNC_BYTES = 16 << 20 /* so that no one sync holds up the caller's event loop for long */
};

struct gang_draft {
    char *target;
    char *path; /* NULL once it is published */
    int fd;
    crypto_generichash_state *hash;
    struct gang_digest expected;
    double modified; /* or 0 for now */
    bool is_durable; /* it must survive a crash of the machine, once it is published */
    size_t unsynced;
};

crypto_generichash_state *gang_digest_begin(void)
{
    crypto_generichash_state *state =
        gang_must(aligned_alloc(_Alignof(crypto_generichash_state), sizeof *state));
    crypto_generichash_init(state, NULL, 0, crypto_generichash_BYTES);
    return state;
}

struct gang_digest gang_digest_end(crypto_generichash_state *state)
{
    unsigned char bytes[crypto_generichash_BYTES];
    struct gang_digest digest;
    crypto_generichash_final(state, bytes, sizeof bytes);
    sodium_bin2hex(digest.hex, sizeof digest.hex, bytes, sizeof bytes);
    return digest;
}

static struct gang_draft *begin(const char *target, const char *digest, mode_t mode,
                                struct gang_error *error)
{
    int folder_length = (int)(strrchr(target, '/') - target);
    GANG_AUTO_FREE char *path = gang_format("%.*s/" DRAFT_PREFIX "%08x%08x", folder_length, target,
                                            randombytes_random(), randombytes_random());
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0) {
        gang_fail_errno(error, "cannot write %s", target);
        return NULL;
    }
    struct gang_draft *draft = gang_allocate(1, sizeof *draft);
    *draft = (struct gang_draft){gang_format("%s", target), gang_format("%s", path), fd,
                                 gang_digest_begin()};
    snprintf(draft->expected.hex, sizeof draft->expected.hex, "%s", digest);
    return draft;
}

struct gang_draft *gang_draft_of_content(const char *run_folder, const char *digest,
                                         struct gang_error *error)
{
    GANG_AUTO_FREE char *folder = gang_format("%s/" GANG_OUTPUTS_FOLDER, run_folder);
    GANG_AUTO_FREE char *target = gang_output_path(run_folder, digest);
    struct gang_draft *draft = NULL;
    if (!gang_output_is_digest(digest))
        gang_fail(error, "\"%.80s\" is not a digest", digest);
    else if (gang_folder_make(folder) < 0)
        gang_fail_errno(error, "cannot make %s", folder);
    else if ((draft = begin(target, digest, 0666, error)))
        draft->is_durable = true;
    return draft;
}

void gang_draft_remove_abandoned(const char *run_folder)
{
    GANG_AUTO_FREE char *path = gang_format("%s/" GANG_OUTPUTS_FOLDER, run_folder);
    DIR *folder = opendir(path);
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        GANG_AUTO_FREE char *file = gang_format("%s/%s", path, entry->d_name);
        if (gang_text_starts(entry->d_name, DRAFT_PREFIX))
            unlink(file);
    }
    closedir(folder);
}

/* Makes the folders that lead to `path`, and gives its whole name; or NULL. */
static char *make_way(const char *folder, const char *path, struct gang_error *error)
{
    GANG_AUTO_BUFFER struct gang_buffer whole = {0};
    GANG_AUTO_FREE char *parts = gang_format("%s", path);
    gang_buffer_print(&whole, "%s", folder);
    for (char *rest = parts;;) {
        const char *part = strsep(&rest, "/");
        if (!*part || gang_text_is(part, ".") || gang_text_is(part, "..")) {
            gang_fail(error, "\"%s\" is not a path inside a task's folder", path);
            return NULL;
        }
        gang_buffer_print(&whole, "/%s", part);
        const char *reached = gang_buffer_text(&whole);
        if (!rest)
            return gang_format("%s", reached);
        struct stat facts;
        if (mkdir(reached, 0777) < 0 && errno != EEXIST) {
            gang_fail_errno(error, "cannot make %s", reached);
            return NULL;
        }
        if (lstat(reached, &facts) < 0 || !S_ISDIR(facts.st_mode)) {
            gang_fail(error, "cannot write %s: %s is a file or a link, and not a folder", path,
                      reached);
            return NULL;
        }
    }
}

struct gang_draft *gang_draft_of_file(const char *folder, const char *path, const json_t *entry,
                                      struct gang_error *error)
{
    GANG_AUTO_FREE char *target = make_way(folder, path, error);
    if (!target)
        return NULL;
    mode_t mode = gang_json_flag(entry, "executable") ? 0777 : 0666;
    struct gang_draft *draft = begin(target, gang_json_text(entry, "digest"), mode, error);
    if (draft)
        draft->modified = gang_json_number(entry, "modified");
    return draft;
}

/* Some mounted file systems cannot sync at all, which is no fault of the file's. */
static int sync_draft(struct gang_draft *draft, struct gang_error *error)
{
    draft->unsynced = 0;
    if (draft->is_durable && fdatasync(draft->fd) < 0 && errno != EINVAL && errno != ENOTSUP)
        return gang_fail_errno(error, "cannot write %s", draft->target);
    return 0;
}

int gang_draft_write(struct gang_draft *draft, const void *bytes, size_t size,
                     struct gang_error *error)
{
    crypto_generichash_update(draft->hash, bytes, size);
    if (gang_file_write_all(draft->fd, bytes, size) < 0)
        return gang_fail_errno(error, "cannot write %s", draft->target);
    draft->unsynced += size;
    return draft->unsynced < SYNC_BYTES ? 0 : sync_draft(draft, error);
}

/* Scripts often take the newest checkpoint by its time. */
static void set_time(const struct gang_draft *draft)
{
    double seconds;
    double fraction = modf(draft->modified, &seconds);
    const struct timespec time = {(time_t)seconds, (long)(fraction * 1e9)};
    futimens(draft->fd, (const struct timespec[]){time, time});
}

int gang_draft_publish(struct gang_draft *draft, struct gang_error *error)
{
    if (!gang_text_is(gang_digest_end(draft->hash).hex, draft->expected.hex))
        return gang_fail_as(error, GANG_ERROR_DATA, "the content of %s does not match its digest",
                            draft->target);
    if (draft->modified > 0 && draft->modified < (double)UINT32_MAX)
        set_time(draft);
    if (sync_draft(draft, error) < 0)
        return -1;
    if (close(gang_take_fd(&draft->fd)) < 0 || rename(draft->path, draft->target) < 0)
        return gang_fail_errno(error, "cannot write %s", draft->target);
    free(draft->path);
    draft->path = NULL;
    return 0;
}

void gang_draft_destroy(struct gang_draft *draft)
{
    if (!draft)
        return;
    gang_close_at(&draft->fd);
    if (draft->path)
        unlink(draft->path);
    free(draft->path);
    free(draft->target);
    free(draft->hash);
    free(draft);
}

int gang_output_make_link(const char *folder, const char *path, const json_t *entry,
                          struct gang_error *error)
{
    GANG_AUTO_FREE char *target = make_way(folder, path, error);
    if (!target)
        return -1;
    unlink(target);
    if (symlink(gang_json_text(entry, "link"), target) < 0)
        return gang_fail_errno(error, "cannot make the link %s", target);
    return 0;
}
