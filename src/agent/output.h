/* A task's two output streams, read from pipes and sent on as its log. While the reliable channel
 * is full the pipes go unread, so a flood slows the task down and costs neither memory nor a byte
 * of output. */
#pragma once

#include "journal/log.h"
#include "wire/reliable_channel.h"

/* Fills `write_ends` for the task; the caller closes them. `ended` is called when both pipes have
 * been read to their end. With `echoes`, the agent's own two streams get a copy. */
struct gang_output *gang_output_create(struct gang_reliable_channel *connection, bool echoes,
                                       int write_ends[GANG_STREAMS], void (*ended)(void *owner),
                                       void *owner, struct gang_error *error);
void gang_output_destroy(struct gang_output *output);

void gang_output_resume(struct gang_output *output);

/* The task's processes are all gone: read what they left, and do not wait for a stranger who was
 * handed a pipe to close it. */
void gang_output_finish(struct gang_output *output);

bool gang_output_has_ended(const struct gang_output *output);
uint64_t gang_output_bytes(const struct gang_output *output);
