/* Writing a task's output file, or its stored content, so that it appears whole and checked, or not
 * at all. */
#pragma once

#include "base/error.h"

#include <jansson.h>
#include <sodium.h>
#include <stdbool.h>

struct gang_digest {
    char hex[2 * crypto_generichash_BYTES + 1];
};

/* BLAKE2b, with 256 bits. libsodium wants its state aligned, so it has an allocation of its own. */
crypto_generichash_state *gang_digest_begin(void);
struct gang_digest gang_digest_end(crypto_generichash_state *state);

struct gang_draft;

/* Begins the content that will be stored in a run's folder under `digest`. NULL on failure. */
struct gang_draft *gang_draft_of_content(const char *run_folder, const char *digest,
                                         struct gang_error *error);

/* Removes the drafts of content that a coordinator was writing when it was lost. */
void gang_draft_remove_abandoned(const char *run_folder);

/* Begins the file that a manifest's `entry` describes, at `path` below `folder`. It makes the
 * folders between, and refuses a path that leaves `folder`, by ".." or through a link. */
struct gang_draft *gang_draft_of_file(const char *folder, const char *path, const json_t *entry,
                                      struct gang_error *error);

int gang_draft_write(struct gang_draft *draft, const void *bytes, size_t size,
                     struct gang_error *error);

/* Puts it in place. If what was written has another digest, it fails with GANG_ERROR_DATA. */
int gang_draft_publish(struct gang_draft *draft, struct gang_error *error);

/* Removes it, unless it was published. It takes NULL too. */
void gang_draft_destroy(struct gang_draft *draft);

static inline void gang_draft_destroy_at(struct gang_draft **draft)
{
    gang_draft_destroy(*draft);
}

#define GANG_AUTO_DRAFT __attribute__((cleanup(gang_draft_destroy_at)))

/* Makes the link that an entry describes, under the same rules as gang_draft_of_file. */
int gang_output_make_link(const char *folder, const char *path, const json_t *entry,
                          struct gang_error *error);
