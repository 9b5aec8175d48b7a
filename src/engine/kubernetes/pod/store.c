#include "engine/kubernetes/pod/store.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/units.h"
#include "engine/kubernetes/layout.h"
#include "engine/kubernetes/messages.h"
#include "engine/kubernetes/pod/programs.h"
#include "remote/json_stream.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/stat.h>

enum {
    LOOK_MS = 100,
    LOCK_MS = 30 * 60 * 1000,
    READER_IDLE_MS = 2 * 60 * 1000,
};

bool gang_pod_has_volume(void)
{
    return getenv(GANG_POD_STORE_VARIABLE) != NULL;
}

int gang_pod_enter_store(struct gang_error *error)
{
    const char *folder = getenv(GANG_POD_STORE_VARIABLE) ?: GANG_POD_SCRATCH;
    /* Other users' runs may share the folders above ours. */
    GANG_AUTO_FREE char *above = gang_format("%.*s", (int)(strrchr(folder, '/') - folder), folder);
    if (gang_folder_make_as(above, ACCESSPERMS) == 0 && gang_folder_make(folder) == 0 &&
        chdir(folder) == 0)
        return 0;
    return gang_fail(error,
                     "cannot make %s on the run's volume, as user %d: %s; give the template a "
                     "securityContext with an fsGroup, or a user that may write there",
                     folder, (int)getuid(), strerror(errno));
}

/* A Job starts a new pod while the old one is still ending, and many volumes admit both. One that
 * has no locks at all fails in another way, and must do without. */
int gang_pod_lock_store(struct gang_error *error)
{
    GANG_AUTO_CLOSE int fd = open(GANG_POD_LOCK, O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (fd < 0)
        return gang_fail_errno(error, "cannot write to the run's volume");
    for (int64_t deadline = gang_now_ms() + LOCK_MS;
         flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK; gang_sleep_ms(LOOK_MS))
        if (gang_now_ms() > deadline)
            return gang_fail(error, "waited %s for the earlier coordinator to let go of the volume",
                             gang_duration_label(LOCK_MS).text);
    return gang_take_fd(&fd);
}

void gang_pod_discard_upload(void)
{
    unlink(GANG_POD_PLAN);
    unlink(GANG_POD_PAYLOAD);
    for (int i = 0;; i++) {
        GANG_AUTO_FREE char *name = gang_format(GANG_POD_ARTIFACT "%d", i);
        if (unlink(name) < 0)
            return;
    }
}

int gang_pod_read(struct gang_error *error)
{
    signal(SIGTERM, gang_pod_quit);
    GANG_AUTO_CLOSE int users = gang_pod_open_users();
    for (int64_t last_use = gang_now_ms(); gang_now_ms() - last_use < READER_IDLE_MS;
         gang_sleep_ms(LOOK_MS)) {
        if (flock(users, LOCK_EX | LOCK_NB) < 0)
            last_use = gang_now_ms();
        flock(users, LOCK_UN);
    }
    return 0;
}

int gang_pod_remove(struct gang_error *error)
{
    const char *folder = getenv(GANG_POD_STORE_VARIABLE);
    GANG_AUTO_CLOSE int users = gang_pod_open_users();
    flock(users, LOCK_SH);
    gang_json_stream_write(STDOUT_FILENO, GANG_POD_MESSAGE(hello, ), NULL, 0);
    if (folder && access(folder, F_OK) == 0 && gang_folder_remove(folder) < 0)
        return gang_fail_errno(error, "cannot remove %s", folder);
    return gang_json_stream_write(STDOUT_FILENO, GANG_POD_MESSAGE(removed, ), NULL, 0);
}
