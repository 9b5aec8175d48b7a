#include "journal/summary.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"
#include "journal/folder.h"
#include "journal/replication_log.h"

#include <dirent.h>
#include <fcntl.h>
#include <sodium.h>
#include <string.h>
#include <sys/stat.h>
#define ZLIB_CONST
#include <zlib.h>

#define OPENING "gangline summary "
#define FORMAT "1"
#define CLOSING "gangline summary ends"

enum {
    STEP = 64 << 10,
    LINE_BYTES = 3 << 10,
    MOST_SKIPPED = 4096, /* to start a log's tail at a line */
};

/* Each is tried in turn. The shares are of the limit, and count bytes before compression. */
static const struct thinning {
    double logs, values;
    const char *dropped; /* events, each between spaces; NULL for all but the first and the last */
} thinnings[] = {
    {1e9, 1e9, ""},
    {4, 0.5, ""},
    {2, 0.25, " sample "},
    {1.1, 0.1, " sample "},
    {0.7, 0.1, " sample "},
    {0.25, 0.1, " sample "},
    {0.1, 0, " sample metrics "},
    {0, 0, NULL},
};

struct writer {
    const char *folder;
    size_t most;
    z_stream stream;
    struct gang_buffer packed;
};

static bool is_full(const struct writer *writer)
{
    return writer->packed.size > writer->most;
}

static void pack(struct writer *writer, const void *bytes, size_t size, int flush)
{
    writer->stream.next_in = bytes;
    writer->stream.avail_in = (uInt)size;
    do {
        writer->stream.next_out = gang_must(gang_buffer_reserve(&writer->packed, STEP));
        writer->stream.avail_out = STEP;
        deflate(&writer->stream, flush);
        writer->packed.size += STEP - writer->stream.avail_out;
    } while (writer->stream.avail_out == 0);
}

static void add_record(struct writer *writer, const char *name, off_t offset, const char *bytes,
                       size_t size)
{
    for (size_t done = 0, step; done < size; done += step) {
        step = GANG_MIN(size - done, (size_t)GANG_REPLICATION_LOG_LARGEST_RECORD);
        GANG_AUTO_FREE char *head =
            gang_format("@%s %jd %zu\n", name, (intmax_t)offset + (intmax_t)done, step);
        pack(writer, head, strlen(head), Z_NO_FLUSH);
        pack(writer, bytes + done, step, Z_NO_FLUSH);
    }
}

static void add_file(struct writer *writer, const char *name, off_t offset)
{
    GANG_AUTO_FREE char *path = gang_format("%s/%s", writer->folder, name);
    GANG_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    char bytes[STEP];
    ssize_t got = offset ? pread(fd, bytes, MOST_SKIPPED, offset) : 0;
    const char *newline = got > 0 ? memchr(bytes, '\n', (size_t)got) : NULL;
    offset += newline ? newline + 1 - bytes : 0;
    for (; !is_full(writer) && (got = pread(fd, bytes, sizeof bytes, offset)) > 0; offset += got)
        add_record(writer, name, offset, bytes, (size_t)got);
}

static off_t size_of(const char *folder, const char *name)
{
    GANG_AUTO_FREE char *path = gang_format("%s/%s", folder, name);
    struct stat facts;
    return stat(path, &facts) < 0 ? 0 : facts.st_size;
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

struct file {
    char *name;
    off_t size;
};

static int by_size(const void *left, const void *right)
{
    off_t a = ((const struct file *)left)->size, b = ((const struct file *)right)->size;
    return (a > b) - (a < b);
}

/* From the smallest up, each may take an even share of what is left. Part of a value is no use. */
static void add_folder(struct writer *writer, const char *inner, double room)
{
    GANG_AUTO_FREE char *path = gang_format("%s/%s", writer->folder, inner);
    GANG_AUTO_FREE struct dirent **entries = NULL;
    int found = scandir(path, &entries, is_visible, NULL);
    size_t count = (size_t)GANG_MAX(found, 0);
    GANG_AUTO_FREE struct file *files = gang_allocate(count + 1, sizeof *files);
    for (size_t i = 0; i < count; free(entries[i++])) {
        files[i].name = gang_format("%s/%s", inner, entries[i]->d_name);
        files[i].size = size_of(writer->folder, files[i].name);
    }
    qsort(files, count, sizeof *files, by_size);
    for (size_t i = 0; i < count; free(files[i++].name)) {
        off_t kept = (off_t)GANG_MIN((double)files[i].size, room / (double)(count - i));
        if (kept < files[i].size && gang_text_is(inner, GANG_RESULTS_FOLDER))
            continue;
        add_file(writer, files[i].name, files[i].size - kept);
        room -= (double)kept;
    }
}

static void add_apology(struct writer *writer, off_t offset)
{
    GANG_AUTO_BUFFER struct gang_buffer line = {0};
    json_auto_t *note =
        json_pack("{ss so sf}", "event", "note", "text",
                  json_sprintf("the cluster keeps %s of an ended run, so early output, large "
                               "values and samples may be missing here",
                               gang_size_label((int64_t)writer->most).text),
                  "time", gang_wall_time());
    gang_json_append(&line, note);
    gang_buffer_append(&line, "\n", 1);
    add_record(writer, GANG_JOURNAL_FILE, offset, line.data, line.size);
}

static void add_journal(struct writer *writer, const char *dropped)
{
    GANG_AUTO_FREE char *path = gang_format("%s/" GANG_JOURNAL_FILE, writer->folder);
    GANG_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    GANG_AUTO_BUFFER struct gang_buffer unread = {0};
    off_t offset = 0;
    while (!is_full(writer) && gang_buffer_read(&unread, fd, STEP) > 0) {
        size_t size;
        for (char *line; (line = gang_buffer_take_line(&unread, &size));
             offset += (off_t)size + 1) {
            json_auto_t *event = json_loadb(line, size, 0, NULL);
            GANG_AUTO_FREE char *spaced = gang_format(" %s ", gang_json_text(event, "event"));
            line[size] = '\n';
            if (gang_text_is(spaced, " end "))
                add_apology(writer, offset);
            if (dropped ? !strstr(dropped, spaced) : strstr(" run end ", spaced) != NULL)
                add_record(writer, GANG_JOURNAL_FILE, offset, line, size + 1);
        }
    }
}

static int print(int fd, const struct gang_buffer *packed, struct gang_error *error)
{
    GANG_AUTO_BUFFER struct gang_buffer text = {0};
    gang_buffer_print(&text, OPENING FORMAT "\n");
    for (size_t at = 0; at < packed->size; at += LINE_BYTES) {
        char line[sodium_base64_ENCODED_LEN(LINE_BYTES, sodium_base64_VARIANT_ORIGINAL)];
        sodium_bin2base64(line, sizeof line, (const unsigned char *)packed->data + at,
                          GANG_MIN(packed->size - at, (size_t)LINE_BYTES),
                          sodium_base64_VARIANT_ORIGINAL);
        gang_buffer_print(&text, "=%s\n", line);
    }
    gang_buffer_print(&text, CLOSING "\n");
    if (gang_file_write_all(fd, text.data, text.size) < 0)
        return gang_fail_errno(error, "cannot write the run's summary");
    return 0;
}

int gang_summary_write(int fd, const char *folder, size_t most_bytes, struct gang_error *error)
{
    for (const struct thinning *thinning = thinnings; thinning < thinnings + GANG_COUNT(thinnings);
         thinning++) {
        struct writer writer = {folder, most_bytes};
        gang_must(deflateInit(&writer.stream, Z_DEFAULT_COMPRESSION) == Z_OK ? &writer : NULL);
        add_folder(&writer, GANG_LOGS_FOLDER, thinning->logs * (double)most_bytes);
        add_folder(&writer, GANG_RESULTS_FOLDER, thinning->values * (double)most_bytes);
        if (thinning == thinnings)
            add_file(&writer, GANG_JOURNAL_FILE, 0);
        else
            add_journal(&writer, thinning->dropped);
        pack(&writer, NULL, 0, Z_FINISH);
        deflateEnd(&writer.stream);
        GANG_AUTO_BUFFER struct gang_buffer packed = writer.packed;
        if (!is_full(&writer))
            return print(fd, &packed, error) < 0 ? -1 : thinning != thinnings;
    }
    return gang_fail(error, "the run's first event alone is more than its summary can hold");
}

/* Returns 0 if there is no whole summary. */
static int decode(const char *text, size_t size, struct gang_buffer *packed,
                  struct gang_error *error)
{
    GANG_AUTO_BUFFER struct gang_buffer lines = {0};
    gang_buffer_append(&lines, text, size);
    bool is_open = false;
    size_t length, got = 0;
    for (const char *line; (line = gang_buffer_take_line(&lines, &length));) {
        if (gang_text_is(line, CLOSING))
            return is_open;
        if (gang_text_starts(line, OPENING) && !(is_open = gang_text_is(line, OPENING FORMAT)))
            return gang_fail(
                error, "its summary has format %.20s, from a newer Gangline; upgrade to read it",
                line + strlen(OPENING));
        if (!is_open || *line != '=')
            continue;
        if (sodium_base642bin(gang_must(gang_buffer_reserve(packed, length)), length, line + 1,
                              length - 1, NULL, &got, NULL, sodium_base64_VARIANT_ORIGINAL) < 0)
            return gang_fail(error, "its summary is damaged");
        packed->size += got;
    }
    return 0;
}

/* `reached` has, for each file, the offsets in the original that it had got to at first and has
 * now. */
static int append(struct gang_replication_log_piece *piece, const char *folder, json_t *reached,
                  struct gang_error *error)
{
    off_t size = size_of(folder, piece->name);
    if (!json_object_get(reached, piece->name))
        json_object_set_new(
            reached, piece->name,
            json_pack("{sI sI}", "first", (json_int_t)size, "now", (json_int_t)size));
    json_t *marks = json_object_get(reached, piece->name);
    off_t start = piece->offset, missing = start - gang_json_integer(marks, "now");
    size_t known = (size_t)GANG_MAX(gang_json_integer(marks, "first") - start, 0);
    if (known >= piece->size)
        return 0;
    json_object_set_new(marks, "now", json_integer(start + (off_t)piece->size));

    GANG_AUTO_BUFFER struct gang_buffer added = {0};
    if (missing > 0 && gang_text_starts(piece->name, GANG_LOGS_FOLDER))
        gang_buffer_print(&added, "\ne|gangline: %s of the output is missing here\n",
                          gang_size_label(missing).text);
    gang_buffer_append(&added, piece->bytes + known, piece->size - known);
    piece->offset = size;
    piece->bytes = added.data;
    piece->size = added.size;
    return gang_replication_log_put(piece, folder, error);
}

int gang_summary_play(const char *text, size_t size, const char *folder, struct gang_error *error)
{
    GANG_AUTO_BUFFER struct gang_buffer packed = {0};
    GANG_AUTO_BUFFER struct gang_buffer unplayed = {0};
    json_auto_t *reached = json_object();
    int result = decode(text, size, &packed, error);
    if (result <= 0)
        return result;
    z_stream stream = {.next_in = (const Bytef *)packed.data, .avail_in = (uInt)packed.size};
    int state = inflateInit(&stream);
    while (state == Z_OK && result >= 0) {
        stream.next_out = gang_must(gang_buffer_reserve(&unplayed, STEP));
        stream.avail_out = STEP;
        state = inflate(&stream, Z_NO_FLUSH);
        unplayed.size += STEP - stream.avail_out;
        for (struct gang_replication_log_piece piece;
             result >= 0 && (result = gang_replication_log_take(&unplayed, &piece, error)) > 0;)
            result = append(&piece, folder, reached, error);
    }
    inflateEnd(&stream);
    if (result < 0 || state == Z_STREAM_END)
        return result;
    return gang_fail(error, "its summary is damaged");
}
