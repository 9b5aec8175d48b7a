#include "report/verdict.h"

#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "journal/folder.h"
#include "report/outputs.h"
#include "report/progress.h"

#include <fcntl.h>
#include <string.h>

enum {
    LAST_LINES = 10,
    LAST_BYTES = 2 * GANG_LOG_MAX_PIECE,
    WIDEST_LINE = 400
};

/* Reads the end of the log, from the start of a line. */
static void read_end(const struct gang_run *run, const char *task, struct gang_buffer *log)
{
    int attempt = gang_json_int_or(json_object_get(run->tasks, task), "attempt", 0);
    GANG_AUTO_FREE char *path = gang_log_path(run->folder, task, attempt);
    GANG_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return; /* it wrote nothing */
    bool cut = lseek(fd, -LAST_BYTES, SEEK_END) > 0;
    gang_buffer_read(log, fd, LAST_BYTES);
    if (cut)
        gang_buffer_take_line(log, NULL);
}

void gang_verdict_last_output(const struct gang_run *run, const char *task, const char *indent,
                              struct gang_buffer *out)
{
    GANG_AUTO_BUFFER struct gang_buffer log = {0};
    read_end(run, task, &log);

    struct gang_buffer lines[LAST_LINES] = {0};
    size_t count = 0;
    struct gang_piece piece = {0};
    for (struct gang_piece last = {.ending = GANG_ENDS_LINE}; gang_log_decode(&log, &piece);
         last = piece) {
        size_t size = gang_screen_trim(piece.text, piece.size);
        if (size == 0)
            continue;
        bool same_line = count && last.ending != GANG_ENDS_LINE && last.stream == piece.stream;
        count += !same_line;
        struct gang_buffer *line = &lines[(count - 1) % LAST_LINES];
        if (!same_line || last.ending == GANG_ENDS_RETURN)
            gang_buffer_clear(line);
        gang_buffer_append(line, piece.text, size);
    }
    for (size_t i = count - GANG_MIN(count, LAST_LINES); i < count; i++) {
        struct gang_buffer *line = &lines[i % LAST_LINES];
        bool wide = line->size > WIDEST_LINE;
        size_t size = wide ? gang_text_valid_length(line->data, WIDEST_LINE) : line->size;
        gang_buffer_print(out, "%s%.*s%s\n", indent, (int)size, line->data, wide ? "..." : "");
        gang_buffer_free(line);
    }
}

static void say_tally(const struct gang_run *run, const json_t *sweep)
{
    GANG_AUTO_BUFFER struct gang_buffer text = {0};
    gang_progress_describe(run, &text);
    int slots = gang_json_int_or(sweep, "slots", 0);
    if (json_is_number(json_object_get(sweep, "busy")))
        gang_buffer_print(&text, "; %s %s %.0f%% busy", gang_count_label(slots, "slot").text,
                          slots == 1 ? "was" : "were", 100 * gang_json_number(sweep, "busy"));
    int64_t finished = gang_json_integer(sweep, "finished");
    if (finished > 0 && finished < gang_json_integer(sweep, "trials"))
        gang_buffer_print(&text, "; resume run %s to go on from there",
                          gang_json_text(run->status, "id"));
    if (finished > 0)
        gang_say("%s", gang_buffer_text(&text));
}

void gang_verdict_say(const struct gang_run *run)
{
    const json_t *status = run->status;
    const char *task = gang_json_text(status, "failed_task");
    GANG_AUTO_BUFFER struct gang_buffer output = {0};
    if (*task)
        gang_verdict_last_output(run, task, "    ", &output);
    if (output.size) {
        gang_say("%s was the first to fail; its last output:", task);
        fputs(gang_buffer_text(&output), stderr);
    }

    const char *id = gang_json_text(status, "id");
    const char *state = gang_json_text(status, "state");
    const char *message = gang_json_text(status, "message");
    double seconds = gang_json_number(status, "ended") - gang_json_number(status, "started");
    GANG_AUTO_BUFFER struct gang_buffer kept = {0};
    gang_outputs_describe(run, &kept);
    gang_outputs_warn_of_unmatched(run);
    if (gang_text_is(state, "succeeded"))
        gang_say("run %s succeeded in %s%s", id,
                 gang_duration_label((int64_t)(seconds * 1000)).text, gang_buffer_text(&kept));
    else
        gang_say("run %s %s%s: %s%s", id, gang_text_is(state, "failed") ? "" : "was ", state,
                 message, gang_buffer_text(&kept));
    say_tally(run, json_object_get(status, "sweep"));
}
