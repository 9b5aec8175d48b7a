/* The task server: where a task's own processes reach their agent, for membership, metrics and
 * results.
 *
 * It is a local socket that admits only the agent's descendants, by the kernel's word. So the
 * job's secret never has to enter a task's environment, from where it would find its way into a
 * log. See task/agent_channel.h for the other end. */
#pragma once

#include "wire/messages.h"
#include "wire/reliable_channel.h"

/* Each caller is welcomed with `membership`. `emptied` is called when the last
 * caller has gone. */
struct gang_task_server *gang_task_server_create(struct gang_reliable_channel *connection,
                                                 const struct gang_message_membership *membership,
                                                 const struct gang_key *secret,
                                                 void (*emptied)(void *owner), void *owner,
                                                 struct gang_error *error);
void gang_task_server_destroy(struct gang_task_server *task_server);

const char *gang_task_server_endpoint(const struct gang_task_server *task_server);
bool gang_task_server_is_empty(const struct gang_task_server *task_server);
uint64_t gang_task_server_messages(const struct gang_task_server *task_server);

/* Passes on an answer from the coordinator to the caller that it is for. */
void gang_task_server_deliver(struct gang_task_server *task_server,
                              const struct gang_message *message, const struct gang_frame *frame);

void gang_task_server_resume(struct gang_task_server *task_server);
