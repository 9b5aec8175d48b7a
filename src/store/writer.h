/* The coordinator's way to a job's `store`: a queue of requests to a helper, on the event loop.
 * They are carried out in order, and a `put` is tried again while the store is only unavailable. */
#pragma once

struct gang_store_writer_listener {
    void (*stored)(void *owner, const char *digest, const char *refusal); /* NULL if it was */
    void (*note)(void *owner, const char *text);
};

/* It borrows `url` and `run`, and starts its helper when it has work. */
struct gang_store_writer *
gang_store_writer_create(const char *url, const char *run,
                         const struct gang_store_writer_listener *listener, void *owner);

/* Neither calls the listener from within. `file` stays until `stored` has been reported. */
void gang_store_writer_put(struct gang_store_writer *writer, const char *digest, const char *file);
void gang_store_writer_remove(struct gang_store_writer *writer, const char *digest);

/* Blocks for the removals that are left, as long as the store answers. It takes NULL too. */
void gang_store_writer_destroy(struct gang_store_writer *writer);
