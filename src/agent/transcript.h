/* What an agent remembers of its task for a new coordinator, which knows only what had reached the
 * journal; see coordinator/core/adoption.h. The transcript sees every message in both directions.
 *
 * It keeps the task's standing in the collectives, the requests that are not answered yet, the
 * value that the task returns, and the last few MiB of its log and its metrics. The task's files
 * are not here, since the saver compares those with the store anew. */
#pragma once

#include "wire/messages.h"
#include "wire/session.h"

struct gang_transcript *gang_transcript_create(void);
void gang_transcript_destroy(struct gang_transcript *transcript); /* it takes NULL too */

void gang_transcript_note_order(struct gang_transcript *transcript,
                                const struct gang_message *order);

/* `may_be_unheard` says that the coordinator is out of reach, so nothing may be forgotten. */
void gang_transcript_note_report(struct gang_transcript *transcript, const struct gang_frame *frame,
                                 bool may_be_unheard);

/* Whether it holds so much that is unheard that the task must wait. */
bool gang_transcript_is_full(const struct gang_transcript *transcript);

/* A new "orphan" message. */
json_t *gang_transcript_sum_up(struct gang_transcript *transcript);

/* Passes on all that is neither in that message nor in the journal. `send` takes over the head. */
void gang_transcript_replay(struct gang_transcript *transcript,
                            const struct gang_message_adopted *adopted,
                            void (*send)(void *owner, const struct gang_frame *frame), void *owner);
