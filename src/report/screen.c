#include "report/screen.h"

#include "base/json.h"
#include "base/memory.h"

#include <poll.h>
#include <string.h>

enum {
    FLUSH_SIZE = 64 << 10,
    LONGEST_LINE = 16 << 20
};

static const double bar_interval_seconds = 5;
static const char erase_line[] = "\r\033[K";
/* A bar that wrapped could not be erased, so the terminal is told to cut it off. */
static const char wrap_off[] = "\033[?7l";
static const char wrap_on[] = "\033[?7h";

static int fd_of(const struct gang_screen *screen, enum gang_stream stream)
{
    if (screen->mode == GANG_SCREEN_ASIDE)
        return STDERR_FILENO;
    if (stream == GANG_STDOUT || screen->mode == GANG_SCREEN_MERGED)
        return STDOUT_FILENO;
    return STDERR_FILENO;
}

void gang_screen_open(struct gang_screen *screen, enum gang_screen_mode mode)
{
    *screen = (struct gang_screen){.mode = mode};
    const char *term = getenv("TERM");
    for (int stream = 0; stream < GANG_STREAMS; stream++)
        screen->terminal[stream] = mode != GANG_SCREEN_JSON &&
                                   isatty(fd_of(screen, (enum gang_stream)stream)) && term &&
                                   strcmp(term, "dumb") != 0;
}

void gang_screen_flush(struct gang_screen *screen)
{
    struct gang_buffer *pending = &screen->pending;
    while (pending->size && !screen->failure) {
        ssize_t wrote = write(screen->pending_fd, pending->data, pending->size);
        if (wrote >= 0)
            gang_buffer_consume(pending, (size_t)wrote);
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = screen->pending_fd, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            screen->failure = errno;
    }
    gang_buffer_clear(pending);
}

static void put(struct gang_screen *screen, int fd, const char *text, size_t size)
{
    if (fd != screen->pending_fd)
        gang_screen_flush(screen);
    screen->pending_fd = fd;
    gang_buffer_append(&screen->pending, text, size);
}

static void erase_bar(struct gang_screen *screen)
{
    if (screen->bar_fd)
        put(screen, screen->bar_fd, erase_line, strlen(erase_line));
    screen->bar_fd = 0;
}

void gang_screen_bar(struct gang_screen *screen, const char *text)
{
    erase_bar(screen);
    const char *const pieces[] = {wrap_off, text, wrap_on};
    for (size_t i = 0; i < GANG_COUNT(pieces); i++)
        put(screen, STDERR_FILENO, pieces[i], strlen(pieces[i]));
    screen->bar_fd = STDERR_FILENO;
}

void gang_screen_make_way(struct gang_screen *screen)
{
    erase_bar(screen);
    gang_screen_flush(screen);
}

void gang_screen_close(struct gang_screen *screen)
{
    gang_screen_make_way(screen);
    gang_buffer_free(&screen->pending);
}

size_t gang_screen_trim(const char *line, size_t size)
{
    while (size && (line[size - 1] == '\b' || line[size - 1] == '\r'))
        size--;
    return size;
}

static void put_json(struct gang_screen *screen, const struct gang_voice *voice,
                     enum gang_stream stream, const struct gang_buffer *line)
{
    json_auto_t *object =
        json_pack("{ss si ss sf so}", "task", voice->name.text, "attempt", voice->attempt, "stream",
                  stream == GANG_STDOUT ? "stdout" : "stderr", "time", voice->time, "text",
                  gang_json_bytes(line->data, gang_screen_trim(line->data, line->size)));
    screen->pending_fd = STDOUT_FILENO;
    gang_json_append(&screen->pending, object);
    gang_buffer_append(&screen->pending, "\n", 1);
}

static void put_line(struct gang_screen *screen, const struct gang_voice *voice,
                     enum gang_stream stream, const struct gang_buffer *line, bool as_bar)
{
    if (screen->mode == GANG_SCREEN_JSON) {
        put_json(screen, voice, stream, line);
        return;
    }
    int fd = fd_of(screen, stream);
    erase_bar(screen);
    if (as_bar)
        put(screen, fd, wrap_off, strlen(wrap_off));
    put(screen, fd, "[", 1);
    put(screen, fd, voice->name.text, strlen(voice->name.text));
    put(screen, fd, "] ", 2);
    put(screen, fd, line->data, gang_screen_trim(line->data, line->size));
    put(screen, fd, as_bar ? wrap_on : "\n", as_bar ? strlen(wrap_on) : 1);
    screen->bar_fd = as_bar ? fd : 0;
}

static void show_bar(struct gang_screen *screen, struct gang_voice *voice,
                     const struct gang_piece *piece)
{
    struct gang_buffer *line = &voice->lines[piece->stream];
    struct gang_buffer *held = &voice->bars[piece->stream];
    gang_buffer_clear(held);
    bool due =
        screen->mode == GANG_SCREEN_JSON || piece->time - voice->bar_time >= bar_interval_seconds;
    if (!screen->terminal[piece->stream] && due) {
        voice->bar_time = piece->time;
        put_line(screen, voice, piece->stream, line, false);
        return;
    }
    gang_buffer_append(held, line->data, line->size);
    if (screen->terminal[piece->stream])
        put_line(screen, voice, piece->stream, line, true);
}

static void show_by_line(struct gang_screen *screen, struct gang_voice *voice,
                         const struct gang_piece *piece)
{
    struct gang_buffer *line = &voice->lines[piece->stream];
    struct gang_buffer *held = &voice->bars[piece->stream];
    gang_buffer_append(line, piece->text, piece->size);
    bool blank = gang_screen_trim(line->data, line->size) == 0;
    if (piece->ending == GANG_ENDS_NOT && line->size < LONGEST_LINE) {
        if (screen->terminal[piece->stream] && !blank && line->size < FLUSH_SIZE)
            put_line(screen, voice, piece->stream, line, true);
        return;
    }
    if (piece->ending != GANG_ENDS_RETURN) {
        /* A newline straight after a bar keeps that bar, as on a terminal. */
        put_line(screen, voice, piece->stream, blank && held->size ? held : line, false);
        gang_buffer_clear(held);
    } else if (!blank) {
        show_bar(screen, voice, piece);
    }
    gang_buffer_clear(line);
}

void gang_screen_show(struct gang_screen *screen, struct gang_voice *voice,
                      const struct gang_piece *piece)
{
    voice->time = piece->time;
    if (screen->mode == GANG_SCREEN_RAW) {
        int fd = fd_of(screen, piece->stream);
        put(screen, fd, piece->text, piece->size);
        put(screen, fd, piece->ending == GANG_ENDS_LINE ? "\n" : "\r",
            piece->ending != GANG_ENDS_NOT);
    } else {
        show_by_line(screen, voice, piece);
    }
    if (screen->pending.size >= FLUSH_SIZE)
        gang_screen_flush(screen);
}

void gang_screen_end_voice(struct gang_screen *screen, struct gang_voice *voice)
{
    for (int stream = 0; stream < GANG_STREAMS; stream++) {
        if (voice->lines[stream].size || voice->bars[stream].size)
            show_by_line(screen, voice,
                         &(struct gang_piece){(enum gang_stream)stream, GANG_ENDS_LINE});
        gang_buffer_free(&voice->lines[stream]);
        gang_buffer_free(&voice->bars[stream]);
    }
}
