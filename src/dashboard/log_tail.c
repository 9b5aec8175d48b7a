#include "dashboard/log_tail.h"

#include "base/json.h"
#include "base/memory.h"
#include "report/screen.h"

#include <fcntl.h>
#include <string.h>

enum {
    BLOCK = 4 * GANG_LOG_MAX_PIECE,        /* so that each holds a whole piece */
    LONGEST_LINE = 2 * GANG_LOG_MAX_PIECE, /* that is put together from pieces */
    WIDEST_SHOWN = 4000,
    TAG = 2,
};

struct scan {
    const struct gang_log_tail *wanted;
    char *needle;
    json_t *lines; /* the last first */
    char block[BLOCK], folded[BLOCK];

    /* The line that is being put together, at the end of its room. */
    char line[LONGEST_LINE];
    size_t size;
    char stream;        /* its tag, or 0 if there is no such line */
    bool is_drawn_over; /* the pieces that come now are of a progress bar's earlier drawings */
};

static void fold_case(char *restrict to, const char *restrict from, size_t size)
{
    for (size_t i = 0; i < size; i++)
        to[i] = (char)(from[i] | ((unsigned char)(from[i] - 'A') < 26 ? 'a' - 'A' : 0));
}

static const char *find_needle(struct scan *scan, const char *text, size_t size)
{
    fold_case(scan->folded, text, size);
    return memmem(scan->folded, size, scan->needle, strlen(scan->needle));
}

static void finish_line(struct scan *scan)
{
    const char *text = scan->line + LONGEST_LINE - scan->size;
    const char *found = scan->stream ? find_needle(scan, text, scan->size) : NULL;
    if (found) {
        size_t skipped = (size_t)GANG_MAX(found - scan->folded - WIDEST_SHOWN / 2, 0);
        GANG_AUTO_BUFFER struct gang_buffer shown = {0};
        gang_buffer_print(&shown, "%c%s", scan->stream, skipped ? "\u2026" : "");
        gang_buffer_append(&shown, text + skipped, GANG_MIN(scan->size - skipped, WIDEST_SHOWN));
        gang_buffer_print(&shown, "%s", scan->size - skipped > WIDEST_SHOWN ? "\u2026" : "");
        json_array_append_new(scan->lines, gang_json_bytes(shown.data, shown.size));
    }
    scan->stream = 0;
    scan->size = 0;
    scan->is_drawn_over = false;
}

static bool is_full(const struct scan *scan)
{
    return json_array_size(scan->lines) >= scan->wanted->most_lines;
}

/* Returns false if it belongs to the next excerpt. */
static bool take_piece(struct scan *scan, const char *piece, size_t size)
{
    if (size < TAG || size - TAG > LONGEST_LINE || piece[0] == '@')
        return true;
    size -= TAG;
    if (piece[0] != scan->stream || piece[1] == GANG_ENDS_LINE || scan->size + size > LONGEST_LINE)
        finish_line(scan);
    if (is_full(scan))
        return false;
    if (piece[1] == GANG_ENDS_RETURN && !scan->is_drawn_over) {
        scan->size =
            gang_screen_trim(scan->line + LONGEST_LINE - scan->size, scan->size) ? scan->size : 0;
        scan->is_drawn_over = scan->size > 0;
    }
    scan->stream = piece[0];
    if (!scan->is_drawn_over) {
        scan->size += size;
        memcpy(scan->line + LONGEST_LINE - scan->size, piece + TAG, size);
    }
    return true;
}

/* What is sought may also lie across the pieces of a line. */
static bool may_hold_needle(struct scan *scan, size_t size)
{
    const char *plus = memchr(scan->block, GANG_ENDS_NOT, size);
    while (plus && (plus < scan->block + TAG || plus[-TAG] != '\n'))
        plus = memchr(plus + 1, GANG_ENDS_NOT, (size_t)(scan->block + size - plus - 1));
    return plus || find_needle(scan, scan->block, size);
}

/* Goes back through the whole pieces of a block, and returns where it stopped. */
static size_t scan_block(struct scan *scan, size_t size, bool starts_log)
{
    const char *first = memchr(scan->block, '\n', size), *last = memrchr(scan->block, '\n', size);
    if (!first || !last)
        return 0;
    size_t floor = starts_log ? 0 : (size_t)(first + 1 - scan->block);
    size_t end = (size_t)(last + 1 - scan->block);
    if (!may_hold_needle(scan, size)) {
        finish_line(scan);
        return floor;
    }
    while (end > floor) {
        const char *newline = memrchr(scan->block, '\n', end - 1);
        size_t start = newline ? (size_t)(newline + 1 - scan->block) : 0;
        if (!take_piece(scan, scan->block + start, end - 1 - start))
            break;
        end = start;
    }
    return end;
}

json_t *gang_log_tail_read(const char *path, const struct gang_log_tail *wanted)
{
    GANG_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    GANG_AUTO_FREE struct scan *scan = gang_allocate(1, sizeof *scan);
    GANG_AUTO_FREE char *needle = gang_format("%s", wanted->search);
    json_auto_t *backwards = json_array();
    fold_case(needle, wanted->search, strlen(needle));
    scan->wanted = wanted;
    scan->needle = needle;
    scan->lines = backwards;

    off_t size = fd < 0 ? 0 : lseek(fd, 0, SEEK_END);
    off_t end = wanted->before < 0 ? size : GANG_MIN(wanted->before, size);
    const off_t limit = GANG_MAX(end - wanted->most_bytes, 0);
    for (off_t start = end; fd >= 0 && start > limit && !is_full(scan);) {
        start = GANG_MAX(end - BLOCK, limit);
        if (pread(fd, scan->block, (size_t)(end - start), start) != end - start)
            break;
        off_t stop = start + (off_t)scan_block(scan, (size_t)(end - start), start == 0);
        end = stop < end || start == limit ? stop : start; /* a damaged line is passed over */
    }
    finish_line(scan);
    json_t *lines = json_array();
    for (size_t i = json_array_size(backwards); i > 0; i--)
        json_array_append(lines, json_array_get(backwards, i - 1));
    return json_pack("{so sI sI}", "lines", lines, "from", (json_int_t)end, "size",
                     (json_int_t)size);
}
