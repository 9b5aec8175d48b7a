#include "remote/replica.h"

#include "base/file.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "journal/folder.h"
#include "journal/record.h"
#include "journal/replay.h"
#include "journal/replication_log.h"
#include "journal/summary.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>

#define PLAYED_FILE "played"

enum {
    LOOK_MS = 100
};

struct player {
    const char *folder;
    int part;
    int64_t offset; /* of the end of `unplayed` */
    struct gang_buffer unplayed;
};

static int open_in(const char *folder, const char *name, int flags, struct gang_error *error)
{
    GANG_AUTO_FREE char *path = gang_format("%s/%s", folder, name);
    int fd = open(path, flags | O_CLOEXEC, 0600);
    return fd < 0 ? gang_fail_errno(error, "cannot open %s", path) : fd;
}

static json_t *load(const char *folder, const char *name)
{
    GANG_AUTO_BUFFER struct gang_buffer text = {0};
    json_t *object = gang_file_peek(&text, folder, name) ? json_loads(text.data, 0, NULL) : NULL;
    return object ? object : json_object();
}

static int store(int fd, const json_t *object, const char *folder, struct gang_error *error)
{
    return json_dumpfd(object, fd, JSON_COMPACT) < 0
               ? gang_fail_errno(error, "cannot write in %s", folder)
               : 0;
}

int gang_replica_mark(const char *folder, const json_t *facts, struct gang_error *error)
{
    GANG_AUTO_CLOSE int fd = open_in(folder, GANG_REMOTE_FILE, O_WRONLY | O_CREAT | O_TRUNC, error);
    if (fd < 0 || flock(fd, LOCK_EX) < 0 || store(fd, facts, folder, error) < 0)
        return -1;
    return gang_take_fd(&fd);
}

static int play(struct player *player, struct gang_client *client, const json_t *message,
                struct gang_error *error)
{
    size_t size = (size_t)gang_json_integer(message, "size");
    if (gang_json_int_or(message, "part", 0) != player->part) {
        player->part = gang_json_int_or(message, "part", 0);
        player->offset = 0;
        gang_buffer_clear(&player->unplayed);
    }
    gang_buffer_append(&player->unplayed, client->in.data, size);
    gang_buffer_consume(&client->in, size);
    player->offset += (int64_t)size;
    if (gang_replication_log_play(&player->unplayed, player->folder, error) < 0)
        return -1;
    /* If this is lost, the replication log is only played again. */
    json_auto_t *played = json_pack("{si sI}", "part", player->part, "offset",
                                    (json_int_t)player->offset - (json_int_t)player->unplayed.size);
    GANG_AUTO_CLOSE int fd =
        open_in(player->folder, PLAYED_FILE, O_WRONLY | O_CREAT | O_TRUNC, error);
    return fd < 0 ? -1 : store(fd, played, player->folder, error);
}

static int play_summary(const char *folder, struct gang_client *client, const json_t *message,
                        struct gang_error *error)
{
    size_t size = (size_t)gang_json_integer(message, "size");
    int result = gang_summary_play(client->in.data, size, folder, error);
    gang_buffer_consume(&client->in, size);
    return result;
}

static bool is_over(const char *folder)
{
    struct gang_error ignored;
    struct gang_run *run = gang_run_open(folder, &ignored);
    if (run)
        gang_run_catch_up(run);
    bool result = run && run->over;
    gang_run_close(run);
    return result;
}

/* The application has ended. If the record does not say how, this does. */
static int conclude(const char *folder, const json_t *ending, struct gang_error *error)
{
    if (is_over(folder))
        return 0;
    const char *state = gang_json_text(ending, "state");
    bool is_late = gang_text_is(state, "late");
    int status = gang_text_is(state, "killed") ? GANG_EXIT_SIGNAL + SIGTERM : GANG_EXIT_ERROR;
    json_auto_t *event = json_pack(
        "{ss ss si ss}", "event", "end", "state", is_late ? "failed" : state, "exit_status",
        is_late ? GANG_EXIT_TIMEOUT : status, "message", gang_json_text(ending, "reason"));
    struct gang_record *record = gang_record_reopen(folder, error);
    int result = record ? gang_record_event(record, event, error) : -1;
    gang_record_destroy(record);
    return result;
}

/* Returns false if the syncing is to end. */
static bool heed_bell(struct gang_sync *sync)
{
    unsigned char number = 0;
    if (read(sync->bell, &number, 1) < 1 || number != SIGINT)
        return false;
    sync->at_once = sync->kills;
    sync->kills = true;
    return true;
}

static json_t *make_kill(const struct gang_sync *sync)
{
    return json_pack("{ss sb}", "type", "kill", "at_once", sync->at_once);
}

static json_t *make_order(const char *folder, const char *type)
{
    json_t *order = load(folder, GANG_REMOTE_FILE);
    json_object_set_new(order, "type", json_string(type));
    json_object_update_new(order, load(folder, PLAYED_FILE));
    return order;
}

static int converse(struct gang_client *client, struct player *player, struct gang_sync sync,
                    struct gang_error *error)
{
    for (;;) {
        json_auto_t *message = gang_client_receive(client, sync.bell, error);
        if (!message || gang_json_is(message, "caught_up"))
            return message ? 0 : -1;
        if (gang_json_is(message, "over"))
            return conclude(player->folder, message, error);
        if (gang_json_is(message, "summary")) {
            if (play_summary(player->folder, client, message, error) < 0)
                return -1;
        } else if (gang_json_is(message, "tape")) {
            if (play(player, client, message, error) < 0)
                return -1;
            send(sync.bell, "", 1, MSG_NOSIGNAL | MSG_DONTWAIT);
        } else if (heed_bell(&sync)) {
            gang_client_send(client, make_kill(&sync));
        } else {
            return 0;
        }
    }
}

static int start_client(struct gang_client *client, const char *folder, struct gang_error *error)
{
    json_auto_t *facts = load(folder, GANG_REMOTE_FILE);
    return gang_client_start(client, gang_json_text(facts, "engine"), error);
}

static int follow(struct gang_client *client, const char *folder, struct gang_sync sync,
                  struct gang_error *error)
{
    if (client->fd < 0 && start_client(client, folder, error) < 0)
        return -1;
    json_t *order = make_order(folder, "follow");
    struct player player = {folder, gang_json_int_or(order, "part", 0),
                            gang_json_integer(order, "offset")};
    json_object_set_new(order, "waits", json_boolean(sync.waits));
    if (sync.kills)
        json_object_set_new(order, "kill", make_kill(&sync));
    gang_client_send(client, order);
    int result = converse(client, &player, sync, error);
    gang_buffer_free(&player.unplayed);
    return result;
}

int gang_replica_sync(struct gang_client *client, const char *folder, struct gang_sync sync,
                      struct gang_error *error)
{
    GANG_AUTO_CLOSE int lock = open_in(folder, GANG_REMOTE_FILE, O_RDONLY, error);
    if (lock < 0)
        return -1;
    /* Two may play one replication log at once, but it would cost a second JVM. Until one has, the
     * lock may be that of a client which is still submitting, and YARN does not know the
     * application yet. */
    GANG_AUTO_FREE char *played = gang_format("%s/" PLAYED_FILE, folder);
    while (flock(lock, LOCK_EX | LOCK_NB) < 0 && !(sync.kills && access(played, F_OK) == 0)) {
        if (!sync.waits ||
            (poll(&(struct pollfd){sync.bell, POLLIN}, 1, LOOK_MS) > 0 && !heed_bell(&sync)))
            return 0;
    }
    return is_over(folder) ? 0 : follow(client, folder, sync, error);
}

static int adopt_run(struct gang_client *client, const char *runs, const json_t *facts,
                     struct gang_error *error)
{
    const char *run = gang_json_text(facts, "run");
    if (!*run || run[strspn(run, "0123456789abcdef-")])
        return gang_fail(error, "\"%s\" is not a run's id", run);
    GANG_AUTO_FREE char *folder = gang_format("%s/%s", runs, run);
    GANG_AUTO_FREE char *journal = gang_format("%s/" GANG_JOURNAL_FILE, folder);
    if (access(journal, F_OK) == 0)
        return 0;
    if (gang_folder_make(folder) < 0)
        return gang_fail_errno(error, "cannot make %s", folder);
    GANG_AUTO_CLOSE int lock = gang_replica_mark(folder, facts, error);
    return lock < 0 ? -1 : follow(client, folder, (struct gang_sync){.bell = -1}, error);
}

char *gang_replica_adopt(const char *engine, const char *application, struct gang_error *error)
{
    GANG_AUTO_CLIENT struct gang_client client = {.fd = -1};
    GANG_AUTO_FREE char *runs = gang_runs_folder(error);
    json_auto_t *found =
        runs && gang_client_start(&client, engine, error) == 0
            ? gang_client_ask(&client, json_pack("{ss ss}", "type", "find", "id", application),
                              error)
            : NULL;
    const json_t *ids = json_object_get(found, "runs");
    if (found && json_array_size(ids) == 0)
        gang_fail(error, "there is no run of %s here, or under %s", application,
                  gang_json_text(json_object_get(found, "place"), "home"));
    for (size_t i = 0; i < json_array_size(ids); i++) {
        json_auto_t *facts =
            json_pack("{ss ss sO sO}", "engine", engine, "id", application, "run",
                      json_array_get(ids, i), "place", json_object_get(found, "place"));
        if (adopt_run(&client, runs, facts, error) < 0)
            return NULL;
    }
    return json_array_size(ids)
               ? gang_format("%s", gang_json_text_at(ids, json_array_size(ids) - 1))
               : NULL;
}

int gang_replica_remove_original(const char *folder, struct gang_error *error)
{
    GANG_AUTO_CLIENT struct gang_client client = {.fd = -1};
    json_auto_t *answer = start_client(&client, folder, error) < 0
                              ? NULL
                              : gang_client_ask(&client, make_order(folder, "remove"), error);
    return answer ? 0 : -1;
}
