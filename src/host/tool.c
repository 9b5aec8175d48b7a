#include "host/tool.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/units.h"
#include "host/spawn.h"

#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

enum {
    TIMEOUT_MS = 60 * 60 * 1000,
    ANSWER_MS = 60 * 1000,
    LONGEST_ANSWER = 64 << 10,
    LOOK_MS = 5,
    LAST_BYTES = 500,
};

char *gang_tool_last_words(int fd)
{
    char text[LAST_BYTES + 1] = "";
    off_t start = GANG_MAX(lseek(fd, 0, SEEK_END) - LAST_BYTES, 0);
    ssize_t size = GANG_MAX(pread(fd, text, LAST_BYTES, start), 0);
    while (size > 0 && text[size - 1] == '\n')
        text[--size] = '\0';
    const char *first = start && strchr(text, '\n') ? strchr(text, '\n') + 1 : text;
    for (char *end = text; (end = strchr(end, '\n'));)
        *end = ' ';
    return gang_format("%s", first);
}

/* With an `out` of -1, standard output counts as what it said. */
static int run(json_t *words, int out, int64_t timeout_ms, struct gang_error *error)
{
    json_auto_t *owned = words;
    const char *name = gang_json_text_at(owned, 0);
    GANG_AUTO_FREE char *program = gang_spawn_find(name, getenv("PATH"), error);
    GANG_AUTO_CLOSE int said = memfd_create("said", MFD_CLOEXEC);
    const struct gang_spawn spawn = {
        program, owned, environ, {-1, out < 0 ? said : out, said, -1}, .death_signal = SIGKILL};
    pid_t pid = program ? gang_spawn(&spawn, error) : -1;
    if (pid < 0)
        return -1;
    int status = 0;
    for (int64_t deadline = gang_now_ms() + timeout_ms; waitpid(pid, &status, WNOHANG) == 0;) {
        if (gang_now_ms() > deadline) {
            kill(pid, SIGKILL);
            return gang_fail(error, "waited %s for %s", gang_duration_label(timeout_ms).text, name);
        }
        gang_sleep_ms(LOOK_MS);
    }
    GANG_AUTO_FREE char *last = gang_tool_last_words(said);
    return status == 0 ? 0 : gang_fail(error, "%s failed: %s", name, last);
}

int gang_tool_run(json_t *words, struct gang_error *error)
{
    return run(words, -1, TIMEOUT_MS, error);
}

int gang_tool_ask(json_t *words, struct gang_buffer *out, struct gang_error *error)
{
    GANG_AUTO_CLOSE int answer = memfd_create("answer", MFD_CLOEXEC);
    if (run(words, answer, ANSWER_MS, error) < 0)
        return -1;
    if (lseek(answer, 0, SEEK_SET) < 0 || gang_buffer_read(out, answer, LONGEST_ANSWER) < 0)
        return gang_fail_errno(error, "cannot read a program's answer");
    return 0;
}
