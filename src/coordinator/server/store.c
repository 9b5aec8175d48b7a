#include "coordinator/server/store.h"

#include "base/file.h"
#include "base/json.h"
#include "base/loop.h"
#include "base/memory.h"
#include "base/text.h"
#include "journal/outputs.h"
#include "journal/snapshots.h"
#include "outputs/draft.h"

#include <fcntl.h>
#include <sys/queue.h>

enum {
    /* Content is dropped when two looks this far apart find it unused. By then the event that
     * replaced it is wherever the journal is copied to. */
    COLLECT_MS = 5000
};

#define LOST_ENGINE "the engine, which was to store it, has failed"

enum content_state {
    ABSENT,
    ON_ITS_WAY, /* to the outer store */
    STORED,
    UNUSED, /* stored, and in no manifest at the last look */
};

struct gang_store_session {
    LIST_ENTRY(gang_store_session) link;
    struct gang_store *store;
    int slot;
    char *task;
    struct gang_reliable_channel *connection;
    json_t *offered; /* the digests that it may yet commit, as keys */

    /* The file that it offered last. */
    char *path, *digest;
    struct gang_draft *draft;
    bool awaits_outer;
};

struct gang_store {
    struct gang_engine *engine;
    struct gang_store_writer *writer;
    const struct gang_record *record;
    json_t *manifests;
    json_t *content; /* an enum content_state for each digest */
    LIST_HEAD(, gang_store_session) sessions;
    struct gang_timer *collector;
    bool is_collection_due, has_lost_engine;
    void (*fault)(void *owner, int slot, const char *reason);
    void *owner;
};

static enum content_state state_of(const struct gang_store *store, const char *digest)
{
    return (enum content_state)gang_json_integer(store->content, digest);
}

static void set_state(struct gang_store *store, const char *digest, enum content_state state)
{
    json_object_set_new(store->content, digest, json_integer(state));
}

static void plan_collection(struct gang_store *store)
{
    if (!store->is_collection_due)
        gang_timer_start(store->collector, COLLECT_MS);
    store->is_collection_due = true;
}

static void drop(struct gang_store *store, const char *digest)
{
    GANG_AUTO_FREE char *path = gang_output_path(store->record->folder, digest);
    unlink(path);
    if (store->writer)
        gang_store_writer_remove(store->writer, digest);
    else if (store->engine->store)
        store->engine->store->remove(store->engine, store->record->id, digest);
    json_object_del(store->content, digest);
}

static void collect(struct gang_store *store, bool is_last)
{
    json_auto_t *used = gang_outputs_digests(store->manifests);
    const struct gang_store_session *session;
    LIST_FOREACH(session, &store->sessions, link)
        json_object_update(used, session->offered);
    const char *digest;
    const json_t *unused;
    void *spare;
    json_object_foreach_safe(store->content, spare, digest, unused)
    {
        if (json_object_get(used, digest))
            continue;
        if (is_last || state_of(store, digest) == UNUSED) {
            drop(store, digest);
            continue;
        }
        if (state_of(store, digest) == STORED)
            set_state(store, digest, UNUSED);
        plan_collection(store);
    }
}

static void on_collection_due(void *owner)
{
    struct gang_store *store = owner;
    store->is_collection_due = false;
    collect(store, false);
}

static void answer(struct gang_store_session *session, json_t *message)
{
    gang_draft_destroy(session->draft);
    session->draft = NULL;
    session->awaits_outer = false;
    gang_reliable_channel_send(session->connection, message, NULL, 0);
}

static void pass_on_complaint(const struct gang_store_session *session, const char *text)
{
    GANG_AUTO_FREE char *reason = gang_format("%s: %s", session->task, text);
    session->store->fault(session->store->owner, session->slot, reason);
}

static void refuse(struct gang_store_session *session, const char *why)
{
    GANG_AUTO_FREE char *text = gang_format("cannot keep %s: %s", session->path, why);
    answer(session, GANG_MESSAGE(stored, .was_refused = true));
    pass_on_complaint(session, text);
}

/* Answers for content that is in the run's folder, or leaves that until the outer store has. */
static void acknowledge(struct gang_store_session *session)
{
    if (state_of(session->store, session->digest) == ON_ITS_WAY) {
        session->awaits_outer = true;
        return;
    }
    set_state(session->store, session->digest, STORED);
    answer(session, GANG_MESSAGE(stored, ));
}

static void take_offer(struct gang_store_session *session, const struct gang_message_offer *offer)
{
    struct gang_error error;
    gang_set_text(&session->path, offer->path);
    gang_set_text(&session->digest, offer->digest);
    json_object_set(session->offered, offer->digest, json_true());
    gang_draft_destroy(session->draft);
    session->draft = NULL;
    if (state_of(session->store, offer->digest) != ABSENT) {
        acknowledge(session);
        return;
    }
    session->draft = gang_draft_of_content(session->store->record->folder, offer->digest, &error);
    if (session->draft)
        gang_reliable_channel_send(session->connection, GANG_MESSAGE(wanted, ), NULL, 0);
    else
        refuse(session, error.text);
}

static void take_end(struct gang_store_session *session)
{
    struct gang_store *store = session->store;
    struct gang_error error;
    if (gang_draft_publish(session->draft, &error) < 0) {
        if (error.code == GANG_ERROR_DATA)
            answer(session, GANG_MESSAGE(stored, .has_changed = true));
        else
            refuse(session, error.text);
        return;
    }
    /* Another task may have sent the same content meanwhile. */
    if ((store->writer || store->engine->store) && state_of(store, session->digest) == ABSENT) {
        if (store->has_lost_engine) {
            drop(store, session->digest);
            refuse(session, LOST_ENGINE);
            return;
        }
        GANG_AUTO_FREE char *path = gang_output_path(store->record->folder, session->digest);
        set_state(store, session->digest, ON_ITS_WAY);
        if (store->writer)
            gang_store_writer_put(store->writer, session->digest, path);
        else
            store->engine->store->put(store->engine, store->record->id, session->digest, path);
    }
    acknowledge(session);
}

/* After a refusal, the chunks that were already on their way find no draft. */
static void take_chunk(struct gang_store_session *session, const struct gang_frame *frame)
{
    struct gang_error error;
    if (!session->draft || session->awaits_outer)
        return;
    if (frame->size == 0)
        take_end(session);
    else if (gang_draft_write(session->draft, frame->data, frame->size, &error) < 0)
        refuse(session, error.text);
}

static void take_commit(struct gang_store_session *session,
                        const struct gang_message_outputs *outputs)
{
    struct gang_store *store = session->store;
    gang_outputs_update(gang_json_within(store->manifests, session->task), outputs->files);
    if (!outputs->has_more)
        json_object_clear(session->offered);
    plan_collection(store);
    answer(session, GANG_MESSAGE(committed, ));
}

static void send_manifest(struct gang_store_session *session, int skip)
{
    json_t *manifest = json_object_get(session->store->manifests, session->task);
    json_auto_t *files = json_object();
    void *next = json_object_iter(manifest);
    for (; next && json_object_size(files) < GANG_FILES_PER_MESSAGE;
         next = json_object_iter_next(manifest, next))
        if (skip-- <= 0)
            json_object_set(files, json_object_iter_key(next), json_object_iter_value(next));
    answer(session, GANG_MESSAGE(recalled, .files = files, .has_more = next != NULL));
}

/* Content that cannot be read comes out short, which the agent sees by the digest. */
static void send_chunk(const struct gang_store_session *session,
                       const struct gang_message_retrieve *request)
{
    static char chunk[GANG_CHUNK];
    GANG_AUTO_FREE char *path = gang_output_path(session->store->record->folder, request->digest);
    bool is_stored = state_of(session->store, request->digest) != ABSENT;
    GANG_AUTO_CLOSE int fd = is_stored ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    ssize_t size = fd < 0 ? 0 : pread(fd, chunk, sizeof chunk, request->offset);
    gang_reliable_channel_send(session->connection, GANG_MESSAGE(content, ), chunk,
                               (size_t)GANG_MAX(size, 0));
}

void gang_store_serve(struct gang_store_session *session, const struct gang_message *message,
                      const struct gang_frame *frame)
{
    switch (message->type) {
    case GANG_MESSAGE_OFFER:
        take_offer(session, &message->offer);
        break;
    case GANG_MESSAGE_CONTENT:
        take_chunk(session, frame);
        break;
    case GANG_MESSAGE_OUTPUTS:
        take_commit(session, &message->outputs);
        break;
    case GANG_MESSAGE_UNSAVED:
        pass_on_complaint(session, message->unsaved.text);
        break;
    case GANG_MESSAGE_RECALL:
        send_manifest(session, message->recall.skip);
        break;
    case GANG_MESSAGE_RETRIEVE:
        send_chunk(session, &message->retrieve);
        break;
    default:
        break;
    }
}

static struct gang_store_session *find_waiter(const struct gang_store *store, const char *digest)
{
    struct gang_store_session *session;
    LIST_FOREACH(session, &store->sessions, link)
        if (session->awaits_outer && gang_text_is(session->digest, digest))
            return session;
    return NULL;
}

void gang_store_settle(struct gang_store *store, const char *digest, const char *refusal)
{
    if (state_of(store, digest) != ON_ITS_WAY)
        return;
    if (refusal)
        drop(store, digest);
    else
        set_state(store, digest, STORED);
    /* A fault may close any session, so each is looked for anew. */
    for (struct gang_store_session *session; (session = find_waiter(store, digest));) {
        if (refusal)
            refuse(session, refusal);
        else
            acknowledge(session);
    }
}

void gang_store_drop_copies(struct gang_store *store)
{
    if (!store->writer)
        return;
    const char *digest;
    const json_t *unused;
    json_object_foreach(store->content, digest, unused) {
        GANG_AUTO_FREE char *path = gang_output_path(store->record->folder, digest);
        unlink(path);
    }
}

void gang_store_lose_engine(struct gang_store *store)
{
    if (store->writer)
        return;
    store->has_lost_engine = true;
    json_auto_t *content = json_copy(store->content);
    const char *digest;
    const json_t *unused;
    json_object_foreach(content, digest, unused)
        gang_store_settle(store, digest, LOST_ENGINE);
}

struct gang_store_session *gang_store_open(struct gang_store *store, int slot, const char *task,
                                           struct gang_reliable_channel *connection)
{
    struct gang_store_session *session = gang_allocate(1, sizeof *session);
    *session = (struct gang_store_session){.store = store,
                                           .slot = slot,

                                           .task = gang_format("%s", task),
                                           .connection = connection,
                                           .offered = json_object()};
    LIST_INSERT_HEAD(&store->sessions, session, link);
    return session;
}

void gang_store_close(struct gang_store_session *session)
{
    if (!session)
        return;
    if (json_object_size(session->offered))
        plan_collection(session->store);
    LIST_REMOVE(session, link);
    gang_draft_destroy(session->draft);
    json_decref(session->offered);
    free(session->task);
    free(session->path);
    free(session->digest);
    free(session);
}

struct gang_store *gang_store_create(struct gang_engine *engine, struct gang_store_writer *writer,
                                     const struct gang_record *record, const json_t *manifests,
                                     void (*fault)(void *owner, int slot, const char *reason),
                                     void *owner)
{
    struct gang_store *store = gang_allocate(1, sizeof *store);
    *store = (struct gang_store){.engine = engine,
                                 .writer = writer,
                                 .record = record,
                                 .manifests = json_deep_copy(manifests) ?: json_object(),
                                 .content = json_object(),
                                 .collector = gang_timer_create(on_collection_due, store),
                                 .fault = fault,
                                 .owner = owner};
    LIST_INIT(&store->sessions);
    json_auto_t *digests = gang_outputs_digests(manifests);
    const char *digest;
    const json_t *unused;
    json_object_foreach(digests, digest, unused)
        set_state(store, digest, STORED);
    return store;
}

void gang_store_drop_snapshots(struct gang_store *store)
{
    GANG_AUTO_FREE char *local = gang_format("%s/" GANG_LOCAL_SNAPSHOTS, store->record->folder);
    gang_folder_remove(local);
    gang_snapshots_forget(store->manifests);
}

void gang_store_destroy(struct gang_store *store)
{
    if (!store)
        return;
    collect(store, true);
    gang_timer_destroy(store->collector);
    json_decref(store->manifests);
    json_decref(store->content);
    free(store);
}
