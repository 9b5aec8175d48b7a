#include "agent/restorer.h"

#include "base/json.h"
#include "base/memory.h"
#include "outputs/draft.h"

struct gang_restorer {
    struct gang_reliable_channel *connection;
    json_t *earlier, *shipped, *manifest;
    void *next; /* the entry of the manifest that is being fetched */
    struct gang_draft *draft;
    int64_t offset;
    gang_restore_done *done;
    void *owner;
};

static void fail(struct gang_restorer *restorer, struct gang_error *error)
{
    gang_fail_in(error, "cannot restore %s from its earlier attempt",
                 json_object_iter_key(restorer->next));
    restorer->done(restorer->owner, NULL, error->text);
}

static void ask_for_chunk(const struct gang_restorer *restorer)
{
    const char *digest = gang_json_text(json_object_iter_value(restorer->next), "digest");
    gang_reliable_channel_send(restorer->connection,
                               GANG_MESSAGE(retrieve, .digest = digest, .offset = restorer->offset),
                               NULL, 0);
}

/* Goes on from restorer->next, to the first file that has to be fetched. */
static void restore_rest(struct gang_restorer *restorer)
{
    struct gang_error error;
    for (; restorer->next;
         restorer->next = json_object_iter_next(restorer->manifest, restorer->next)) {
        const char *path = json_object_iter_key(restorer->next);
        const json_t *entry = json_object_iter_value(restorer->next);
        if (json_equal(entry, json_object_get(restorer->earlier, path)))
            continue;
        if (json_object_get(entry, "link")) {
            if (gang_output_make_link(".", path, entry, &error) == 0)
                continue;
        } else if ((restorer->draft = gang_draft_of_file(".", path, entry, &error))) {
            restorer->offset = 0;
            ask_for_chunk(restorer);
            return;
        }
        fail(restorer, &error);
        return;
    }
    json_auto_t *manifest = json_incref(restorer->manifest);
    restorer->done(restorer->owner, manifest, NULL);
}

/* Folders go too when they are empty, or a script might take one for a checkpoint. */
static void remove_with_folders(const char *path)
{
    GANG_AUTO_FREE char *rest = gang_format("%s", path);
    unlink(path);
    for (char *slash; (slash = strrchr(rest, '/'));) {
        *slash = '\0';
        if (rmdir(rest) < 0)
            return;
    }
}

static void take_listing(struct gang_restorer *restorer, const struct gang_message_recalled *part)
{
    json_object_update(restorer->manifest, part->files);
    if (part->has_more) {
        int known = (int)json_object_size(restorer->manifest);
        gang_reliable_channel_send(restorer->connection, GANG_MESSAGE(recall, .skip = known), NULL,
                                   0);
        return;
    }
    const char *path;
    const json_t *entry;
    json_object_foreach(restorer->earlier, path, entry)
        if (!json_object_get(restorer->manifest, path) && !json_object_get(restorer->shipped, path))
            remove_with_folders(path);
    restorer->next = json_object_iter(restorer->manifest);
    restore_rest(restorer);
}

static void take_chunk(struct gang_restorer *restorer, const struct gang_frame *frame)
{
    struct gang_error error;
    int result = frame->size ? gang_draft_write(restorer->draft, frame->data, frame->size, &error)
                             : gang_draft_publish(restorer->draft, &error);
    if (result < 0) {
        fail(restorer, &error);
    } else if (frame->size) {
        restorer->offset += (int64_t)frame->size;
        ask_for_chunk(restorer);
    } else {
        gang_draft_destroy(restorer->draft);
        restorer->draft = NULL;
        restorer->next = json_object_iter_next(restorer->manifest, restorer->next);
        restore_rest(restorer);
    }
}

struct gang_restorer *gang_restorer_start(struct gang_reliable_channel *connection, json_t *earlier,
                                          json_t *shipped, gang_restore_done *done, void *owner)
{
    struct gang_restorer *restorer = gang_allocate(1, sizeof *restorer);
    *restorer = (struct gang_restorer){connection,    json_incref(earlier), json_incref(shipped),
                                       json_object(), .done = done,         .owner = owner};
    gang_reliable_channel_send(connection, GANG_MESSAGE(recall, .skip = 0), NULL, 0);
    return restorer;
}

void gang_restorer_deliver(struct gang_restorer *restorer, const struct gang_message *message,
                           const struct gang_frame *frame)
{
    if (message->type == GANG_MESSAGE_RECALLED)
        take_listing(restorer, &message->recalled);
    else if (restorer->draft)
        take_chunk(restorer, frame);
}

void gang_restorer_destroy(struct gang_restorer *restorer)
{
    if (!restorer)
        return;
    gang_draft_destroy(restorer->draft);
    json_decref(restorer->earlier);
    json_decref(restorer->shipped);
    json_decref(restorer->manifest);
    free(restorer);
}
