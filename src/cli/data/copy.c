#include "cli/data/copy.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/data/progress_bar.h"

#include <signal.h>

enum {
    STEP = 1 << 20
};

static volatile sig_atomic_t interrupted;

static void note_signal(int signal)
{
    interrupted = signal;
}

/* A second signal ends the process at once. */
static void trap_signals(void)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    const struct sigaction trap = {.sa_handler = note_signal, .sa_flags = (int)SA_RESETHAND};
    for (size_t i = 0; i < GANG_COUNT(signals); i++) {
        struct sigaction before;
        if (sigaction(signals[i], &trap, &before) == 0 && before.sa_handler == SIG_IGN)
            sigaction(signals[i], &before, NULL);
    }
}

/* A reader or a writer of NULL is the standard stream. */
static int pump(struct gang_fs_reader *reader, struct gang_fs_writer *writer,
                struct gang_progress_bar *bar, struct gang_error *error)
{
    GANG_AUTO_FREE char *bytes = gang_must(malloc(STEP));
    for (uint64_t done = 0; !interrupted;) {
        ssize_t got = reader ? gang_fs_read(reader, done, bytes, STEP, reader->status.size, error)
                             : read(STDIN_FILENO, bytes, STEP);
        if (got < 0 && !interrupted)
            return reader ? -1 : gang_fail_errno(error, "cannot read standard input");
        if (got <= 0)
            break;
        if (writer && gang_fs_write(writer, bytes, (size_t)got, error) < 0)
            return -1;
        if (!writer && gang_file_write_all(STDOUT_FILENO, bytes, (size_t)got) < 0)
            return errno == EPIPE ? GANG_EXIT_SIGNAL + SIGPIPE
                                  : gang_fail_errno(error, "cannot write to standard output");
        done += (uint64_t)got;
        if (reader)
            gang_progress_bar_draw(bar, done, reader->status.size);
    }
    if (interrupted)
        return GANG_EXIT_SIGNAL + interrupted;
    return writer ? gang_fs_publish(writer, error) : 0;
}

int gang_copy_file(const char *from, const char *to, bool replaces, struct gang_error *error)
{
    struct gang_fs_reader *reader = NULL;
    struct gang_fs_writer *writer = NULL;
    if (!gang_text_is(from, GANG_STANDARD_STREAM) && !(reader = gang_fs_open(from, error)))
        return -1;
    int result = 0;
    if (!gang_text_is(to, GANG_STANDARD_STREAM)) {
        trap_signals();
        if (!(writer = gang_fs_create(to, replaces ? GANG_FS_REPLACE : GANG_FS_NEW, error)))
            result = error->code == GANG_ERROR_EXISTS
                         ? gang_fail(error, "%s; give -f to replace it", error->text)
                         : -1;
    }
    struct gang_progress_bar bar = gang_progress_bar_start(writer && isatty(STDERR_FILENO));
    if (result == 0)
        result = pump(reader, writer, &bar, error);
    gang_progress_bar_erase(&bar);
    gang_fs_release(writer);
    gang_fs_close(reader);
    return result;
}

static int copy_tree(const struct gang_fs_entry *from, const char *to, bool replaces, int depth,
                     struct gang_error *error)
{
    if (!from->status.is_folder)
        return gang_copy_file(from->path, to, replaces, error);
    if (depth > GANG_FS_MOST_DEPTH)
        return gang_fail(error, "%s lies over %d folders deep; is it being copied into itself?",
                         from->path, GANG_FS_MOST_DEPTH);
    GANG_AUTO_LISTING struct gang_fs_listing inside = {0};
    if (gang_fs_list(from->path, &inside, error) < 0 || gang_fs_make_folder(to, error) < 0)
        return -1;
    int result = 0;
    for (size_t i = 0; i < inside.count && result == 0; i++) {
        GANG_AUTO_FREE char *target = gang_must(gang_fs_join(to, inside.entries[i].name));
        result = copy_tree(&inside.entries[i], target, replaces, depth + 1, error);
    }
    return result;
}

int gang_copy_tree(const struct gang_fs_entry *from, const char *to, bool replaces,
                   struct gang_error *error)
{
    return copy_tree(from, to, replaces, 0, error);
}
