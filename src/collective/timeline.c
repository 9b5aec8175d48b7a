#include "collective/timeline.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/json.h"
#include "base/memory.h"
#include "collective/horovod_api.h"

#include <ctype.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#define ENDING "\n]\n"

enum {
    UNNAMED_LANES = 16
};

static atomic_bool is_kept;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    int fd; /* -1 on a rank that does not write */
    bool marks_rounds, has_events;
    int64_t start;
    json_t *lanes; /* their numbers, by rank and name */
    struct gang_buffer text;
} trace = {.fd = -1};

int64_t gang_timeline_now(void)
{
    if (atomic_load_explicit(&is_kept, memory_order_relaxed))
        return gang_clock_ns(CLOCK_REALTIME) / 1000;
    return 0;
}

static void add(json_t *event)
{
    gang_buffer_print(&trace.text, trace.has_events ? ",\n" : "\n");
    gang_json_append(&trace.text, event);
    trace.has_events = true;
    json_decref(event);
}

/* The ending is written each time, and then written over. */
static void flush(void)
{
    gang_buffer_print(&trace.text, ENDING);
    if (gang_file_write_all(trace.fd, trace.text.data, trace.text.size) < 0 ||
        lseek(trace.fd, -(off_t)strlen(ENDING), SEEK_CUR) < 0) {
        gang_say("warning: the timeline stops here: %s", strerror(errno));
        gang_close_at(&trace.fd);
    }
    gang_buffer_clear(&trace.text);
}

static json_int_t find_lane(int rank, const char *name)
{
    GANG_AUTO_FREE char *key = gang_text_print("%d %s", rank, name);
    json_int_t lane = gang_json_integer(trace.lanes, key ? key : "");
    if (lane || !key)
        return lane;
    lane = (json_int_t)json_object_size(trace.lanes) + 1;
    json_object_set_new_nocheck(trace.lanes, key, json_integer(lane));
    add(json_pack("{ss ss si s{so}}", "ph", "M", "name", "process_name", "pid", rank + 1, "args",
                  "name", json_sprintf("rank %d", rank)));
    add(json_pack("{ss ss si sI s{so}}", "ph", "M", "name", "thread_name", "pid", rank + 1, "tid",
                  lane, "args", "name", gang_json_string(name)));
    return lane;
}

static void add_span(int rank, json_int_t lane, const char *name, int64_t from, int64_t to,
                     const struct gang_entry *entry)
{
    add(json_pack("{ss ss si sI sI sI s{si ss sI}}", "ph", "X", "name", name, "pid", rank + 1,
                  "tid", lane, "ts", (json_int_t)from - trace.start, "dur", (json_int_t)to - from,
                  "args", "rank", rank, "dtype", gang_types[entry->type].name, "elements",
                  (json_int_t)entry->count));
}

void gang_timeline_add(const struct gang_group *group, const struct gang_match *match,
                       int64_t began)
{
    enum gang_kind kind = match->parts[0].entry.kind;
    char phase[32], lane_name[GANG_LONGEST_NAME + 1];
    snprintf(phase, sizeof phase, "NEGOTIATE_%s", gang_kind_name(kind));
    for (char *letter = phase; *letter; letter++)
        *letter = (char)toupper(*letter);
    if (match->sequence)
        snprintf(lane_name, sizeof lane_name, "noname.%d", (int)(match->sequence % UNNAMED_LANES));
    else
        snprintf(lane_name, sizeof lane_name, "%s", kind == GANG_JOIN ? "join" : match->name);

    pthread_mutex_lock(&lock);
    int64_t now = GANG_MAX(gang_timeline_now(), began);
    for (int part = 0; trace.fd >= 0 && began >= trace.start && part < group->size; part++) {
        const struct gang_entry *entry = &match->parts[part].entry;
        int rank = gang_waiter_world_rank(&group->waiter, part);
        json_int_t lane = find_lane(rank, lane_name);
        bool is_timed = !match->parts[part].is_stand_in && entry->time >= trace.start &&
                        entry->time <= began; /* hosts' clocks differ */
        add_span(rank, lane, phase, is_timed ? entry->time : began, began, entry);
        add_span(rank, lane, phase + strlen("NEGOTIATE_"), began, now, entry);
    }
    if (trace.fd >= 0)
        flush();
    pthread_mutex_unlock(&lock);
}

void gang_timeline_mark_round(const struct gang_group *group)
{
    int64_t now = gang_timeline_now();
    if (!now)
        return;
    pthread_mutex_lock(&lock);
    if (trace.fd >= 0 && trace.marks_rounds) {
        add(json_pack("{ss ss ss si si sI}", "ph", "i", "s", "g", "name", "CYCLE_START", "pid", 1,
                      "tid", 0, "ts", (json_int_t)now - trace.start));
        flush();
    }
    pthread_mutex_unlock(&lock);
}

void gang_timeline_stop(void)
{
    pthread_mutex_lock(&lock);
    is_kept = false;
    gang_close_at(&trace.fd);
    gang_buffer_free(&trace.text);
    json_decref(trace.lanes);
    trace.lanes = NULL;
    pthread_mutex_unlock(&lock);
}

int gang_timeline_start(const char *path, bool marks_rounds, struct gang_error *error)
{
    gang_timeline_stop();
    int fd = path ? open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666) : -1;
    if (path && fd < 0)
        return gang_fail_errno(error, "cannot write the timeline %s", path);
    pthread_mutex_lock(&lock);
    is_kept = true;
    trace.fd = fd;
    trace.marks_rounds = marks_rounds;
    trace.has_events = false;
    trace.start = gang_timeline_now();
    trace.lanes = json_object();
    if (fd >= 0) {
        gang_buffer_print(&trace.text, "[");
        add(json_pack("{ss ss ss si si si s{sI}}", "ph", "i", "s", "g", "name", "start", "pid", 1,
                      "tid", 0, "ts", 0, "args", "start_time_since_epoch_in_micros",
                      (json_int_t)trace.start));
        flush();
    }
    pthread_mutex_unlock(&lock);
    return 0;
}
