/* Sending one file's content to the run's store, without blocking the agent. It reads the file once
 * for its digest, and a second time only if the store lacks that content. */
#pragma once

#include "wire/messages.h"
#include "wire/reliable_channel.h"

struct gang_upload_result {
    json_t *entry;       /* for the manifest, borrowed; or NULL if the file was not stored */
    const char *failure; /* if so, why; or NULL if the file has only changed or gone meanwhile */
    bool is_final;       /* trying again is no use */
};

/* It may destroy the upload. */
typedef void gang_upload_done(void *owner, const struct gang_upload_result *result);

/* `stamp` is the file's when it was found; see outputs/scan.h. `done` is called from the loop. */
struct gang_upload *gang_upload_start(struct gang_reliable_channel *connection, const char *path,
                                      const char *stamp, gang_upload_done *done, void *owner);

/* Takes "wanted" and "stored". */
void gang_upload_deliver(struct gang_upload *upload, const struct gang_message *message);

/* Each takes NULL too. The first is for when the connection has room again. */
void gang_upload_resume(struct gang_upload *upload);
void gang_upload_destroy(struct gang_upload *upload);
