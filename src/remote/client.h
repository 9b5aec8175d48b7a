/* A process that deals with a cluster for us: for YARN the Java client, and for Kubernetes, which
 * needs only the last three orders, engine/kubernetes/client/client.c. It takes JSON lines, and
 * answers each with one, or with "refused" and a reason. Before that it may send "note", with a
 * text.
 *
 *     fit      as in engine/bridge.c                       fits       with the id and the place
 *     submit   run, job, artifacts, tape, payload         submitted
 *     find     id                                          found      place, runs
 *     remove   place, id, run                              removed
 *     follow   place, id, run, part, offset, waits, kill,  over       state, reason
 *              made_ms, start_ms                           caught_up
 *
 * While it follows it sends "tape", with a part and the size of the bytes that come next; or a
 * "summary", with a size; and takes "kill", with at_once. It exits when the socket closes. */
#pragma once

#include "base/buffer.h"

#include <jansson.h>

struct gang_client {
    int fd; /* -1 when closed */
    struct gang_buffer in;
    int timeout_ms; /* for any sign of life; 0 for ten minutes */
};

/* On failure it is left closed. */
int gang_client_start(struct gang_client *client, const char *engine, struct gang_error *error);
void gang_client_close(struct gang_client *client);

#define GANG_AUTO_CLIENT __attribute__((cleanup(gang_client_close)))

/* Each takes over the message. With `bytes`, it gets their "size". */
int gang_client_write(int fd, json_t *message, const void *bytes, size_t size);
void gang_client_send(const struct gang_client *client, json_t *message);

/* The next message but for notes, which it shows; or NULL. The bytes of a "tape" are then at the
 * start of client->in, for the caller to consume. If `other` turns readable first, it gives one of
 * the type "other". */
json_t *gang_client_receive(struct gang_client *client, int other, struct gang_error *error);

/* Sends, and receives the answer. */
json_t *gang_client_ask(struct gang_client *client, json_t *message, struct gang_error *error);
