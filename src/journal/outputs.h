/* The files that a run's tasks have written, as the journal lists them.
 *
 * A task's *manifest* is an object with an entry under each file's path, which is relative to the
 * task's folder. An entry is {digest, bytes, modified, executable}, or {link} for a symbolic link.
 * An "outputs" event gives the entries that have changed, with null for a file that is gone. The
 * content of a file is stored once for the whole run, under its digest. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* Applies the `files` of an "outputs" event to a manifest. */
void gang_outputs_update(json_t *manifest, const json_t *files);

/* Adds the digest of each of a manifest's files to the keys of `digests`. */
void gang_outputs_add_digests(const json_t *manifest, json_t *digests);

/* `manifests` has one for each task, under the task's name. Gives a new object, whose keys are the
 * digests of all their files. */
json_t *gang_outputs_digests(const json_t *manifests);

/* Whether the text has the form of a digest, and so is safe as a file's name. */
bool gang_output_is_digest(const char *text);

/* Where a run's folder has the content with this digest. The caller frees it. */
char *gang_output_path(const char *folder, const char *digest);

/* A new array of those keys of `digests` whose content the run's folder lacks. */
json_t *gang_outputs_missing(const char *folder, const json_t *digests);
