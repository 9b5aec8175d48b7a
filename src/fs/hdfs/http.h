/* HTTP requests whose bodies are pushed and pulled a piece at a time, over libcurl.
 *
 * libcurl is loaded on first use, so that only those who use HDFS need it, and so that TLS and
 * Kerberos are the system's own. No error holds a URL, since a URL may hold a token. */
#pragma once

#include "base/buffer.h"

#include <stdint.h>
#include <sys/types.h>

struct gang_http_request {
    const char *method;
    const char *url;
    bool negotiates;    /* proves who we are by Kerberos */
    bool uploads;       /* gang_http_send gives the body */
    int64_t timeout_ms; /* for the longest silence */
    const char *pinned; /* "host:port:address", to reach the URL's host by that address; or NULL */
};

/* A client makes one request at a time, and keeps its connection for the next. */
struct gang_http *gang_http_create(struct gang_error *error);
void gang_http_destroy(struct gang_http *http);

/* Drops any request that is under way. */
int gang_http_begin(struct gang_http *http, const struct gang_http_request *request,
                    struct gang_error *error);

/* Returns 1 if the server has answered early, in which case gang_http_answer tells why. */
int gang_http_send(struct gang_http *http, const void *bytes, size_t size,
                   struct gang_error *error);

/* Whether any of the upload has left, so that the server may have acted on it. */
bool gang_http_has_sent(const struct gang_http *http);

/* Ends any upload, and returns the answer's status. GANG_ERROR_DENIED means that TLS failed. */
int gang_http_answer(struct gang_http *http, struct gang_error *error);

/* The length that the answer declares for its body, or -1. */
int64_t gang_http_length(const struct gang_http *http);

/* Some of the answer's body, or 0 at its end. */
ssize_t gang_http_receive(struct gang_http *http, void *buffer, size_t size,
                          struct gang_error *error);

/* Appends the rest of the body. */
int gang_http_receive_all(struct gang_http *http, struct gang_buffer *body,
                          struct gang_error *error);

/* Where a redirect leads, once its body has been received; borrowed until the next request. */
const char *gang_http_location(const struct gang_http *http);

/* Appends `text` with all but letters, digits, "-._~" and "/" percent-encoded. */
void gang_http_escape(struct gang_buffer *url, const char *text);
