#include "fs/hdfs/http.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"

#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

enum {
    CONNECT_MS = 5000,
    POLL_MS = 200,
    TRANSFER_SIZE = 256 << 10,
    LARGEST_ANSWER = 256 << 20,
};

/* All of these are in libcurl 7.29, of CentOS 7. */
#define EACH_FUNCTION(do_it)                                                                       \
    do_it(global_init) do_it(easy_init) do_it(easy_setopt) do_it(easy_getinfo) do_it(easy_pause)   \
        do_it(easy_reset) do_it(easy_cleanup) do_it(easy_strerror) do_it(multi_init)               \
            do_it(multi_add_handle) do_it(multi_remove_handle) do_it(multi_perform)                \
                do_it(multi_wait) do_it(multi_info_read) do_it(multi_cleanup) do_it(slist_append)

#undef curl_easy_setopt
#undef curl_easy_getinfo
#define DECLARE(name) __typeof__(&curl_##name) name; /* NOLINT(bugprone-macro-parentheses) */
#define LOAD(name) found = found && (*(void **)&curl.name = dlsym(library, "curl_" #name));

static struct {
    EACH_FUNCTION(DECLARE)
    struct curl_slist *upload_headers;
    bool loaded;
} curl;

struct gang_http {
    CURLM *multi;
    CURL *easy;
    int64_t timeout_ms;
    bool begun, done, paused;
    CURLcode result;
    uint64_t moved; /* bytes, either way */
    const char *outgoing;
    size_t outgoing_size;
    bool upload_began, upload_ends;
    char *room; /* where the body is to go */
    size_t room_size;
    struct gang_buffer spill; /* what did not fit there */
    char problem[CURL_ERROR_SIZE];
    struct curl_slist pins; /* of one item, which is `pinned` */
    char pinned[512];
};

static void load(void)
{
    void *library = dlopen("libcurl.so.4", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        library = dlopen("libcurl-gnutls.so.4", RTLD_NOW | RTLD_LOCAL);
    bool found = library != NULL;
    EACH_FUNCTION(LOAD)
    if (!found || curl.global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return;
    curl.upload_headers = curl.slist_append(NULL, "Content-Type: application/octet-stream");
    curl.loaded = curl.upload_headers && curl.slist_append(curl.upload_headers, "Expect:");
}

struct gang_http *gang_http_create(struct gang_error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    if (!curl.loaded) {
        gang_fail(error, "HDFS needs libcurl.so.4, which cannot be loaded here; install libcurl4");
        return NULL;
    }
    struct gang_http *http = calloc(1, sizeof *http);
    if (http && (http->multi = curl.multi_init()) && (http->easy = curl.easy_init()))
        return http;
    gang_http_destroy(http);
    gang_fail_memory(error);
    return NULL;
}

static void drop_request(struct gang_http *http)
{
    if (http->begun)
        curl.multi_remove_handle(http->multi, http->easy);
    gang_buffer_free(&http->spill);
    *http = (struct gang_http){http->multi, http->easy};
}

void gang_http_destroy(struct gang_http *http)
{
    if (!http)
        return;
    drop_request(http);
    curl.easy_cleanup(http->easy);
    curl.multi_cleanup(http->multi);
    free(http);
}

static size_t on_body(char *bytes, size_t one, size_t size, void *context)
{
    struct gang_http *http = context;
    if (http->spill.size >= TRANSFER_SIZE) {
        http->paused = true;
        return CURL_WRITEFUNC_PAUSE;
    }
    size_t fits = GANG_MIN(size, http->room_size);
    if (fits) {
        http->room = mempcpy(http->room, bytes, fits);
        http->room_size -= fits;
    }
    gang_buffer_append(&http->spill, bytes + fits, size - fits);
    http->moved += size;
    return http->spill.failed ? 0 : size;
}

static size_t on_upload(char *room, size_t one, size_t size, void *context)
{
    struct gang_http *http = context;
    size = GANG_MIN(size, http->outgoing_size);
    http->moved += !http->upload_began; /* so that an empty upload waits to be connected */
    http->upload_began = true;
    if (!size) {
        http->paused = !http->upload_ends;
        return http->upload_ends ? 0 : CURL_READFUNC_PAUSE;
    }
    memcpy(room, http->outgoing, size);
    http->outgoing += size;
    http->outgoing_size -= size;
    http->moved += size;
    return size;
}

static void set_authorities(CURL *easy)
{
    const char *bundle = getenv("GANGLINE_HDFS_CA");
    if (bundle && *bundle)
        curl.easy_setopt(easy, CURLOPT_CAINFO, bundle);
}

int gang_http_begin(struct gang_http *http, const struct gang_http_request *request,
                    struct gang_error *error)
{
    CURL *easy = http->easy;
    drop_request(http);
    http->timeout_ms = request->timeout_ms;
    curl.easy_reset(easy);
    curl.easy_setopt(easy, CURLOPT_URL, request->url);
    curl.easy_setopt(easy, CURLOPT_CUSTOMREQUEST, request->method);
    curl.easy_setopt(easy, CURLOPT_PROXY, ""); /* Hadoop's client ignores http_proxy too */
    curl.easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl.easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_MS);
    curl.easy_setopt(easy, CURLOPT_ERRORBUFFER, http->problem);
    curl.easy_setopt(easy, CURLOPT_BUFFERSIZE, (long)TRANSFER_SIZE);
    curl.easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl.easy_setopt(easy, CURLOPT_WRITEDATA, http);
    curl.easy_setopt(easy, CURLOPT_USERAGENT, "gangline/" GANG_VERSION);
    set_authorities(easy);
    if (request->pinned) {
        snprintf(http->pinned, sizeof http->pinned, "%s", request->pinned);
        http->pins.data = http->pinned;
        curl.easy_setopt(easy, CURLOPT_RESOLVE, &http->pins);
    }
    if (request->negotiates) {
        curl.easy_setopt(easy, CURLOPT_HTTPAUTH, CURLAUTH_NEGOTIATE);
        curl.easy_setopt(easy, CURLOPT_USERPWD, ":");
    }
    if (request->uploads) {
        curl.easy_setopt(easy, CURLOPT_UPLOAD, 1L);
        curl.easy_setopt(easy, CURLOPT_UPLOAD_BUFFERSIZE, (long)TRANSFER_SIZE);
        curl.easy_setopt(easy, CURLOPT_HTTPHEADER, curl.upload_headers);
        curl.easy_setopt(easy, CURLOPT_READFUNCTION, on_upload);
        curl.easy_setopt(easy, CURLOPT_READDATA, http);
    } else if (!gang_text_is(request->method, "GET")) {
        curl.easy_setopt(easy, CURLOPT_POSTFIELDS, "");
    }
    http->begun = curl.multi_add_handle(http->multi, easy) == CURLM_OK;
    return http->begun ? 0 : gang_fail_memory(error);
}

/* Works on the request until some of a body has moved, or it is done. */
static int advance(struct gang_http *http, struct gang_error *error)
{
    uint64_t moved = http->moved;
    int64_t deadline = gang_now_ms() + http->timeout_ms;
    if (http->paused) {
        http->paused = false;
        curl.easy_pause(http->easy, CURLPAUSE_CONT);
    }
    while (!http->done && http->moved == moved) {
        int count;
        if (curl.multi_perform(http->multi, &count) != CURLM_OK)
            return gang_fail_memory(error);
        const CURLMsg *message = curl.multi_info_read(http->multi, &count);
        if (message) {
            http->done = true;
            http->result = message->data.result;
        } else if (http->moved == moved && gang_now_ms() > deadline) {
            return gang_fail_as(error, GANG_ERROR_TIMEOUT, "it has not answered for %s",
                                gang_duration_label(http->timeout_ms).text);
        } else if (http->moved == moved) {
            curl.multi_wait(http->multi, NULL, 0, POLL_MS, &count);
        }
    }
    return 0;
}

static int outcome(const struct gang_http *http, struct gang_error *error)
{
    if (http->result == CURLE_OK)
        return 0;
    const char *text = *http->problem ? http->problem : curl.easy_strerror(http->result);
    if (http->result == CURLE_PEER_FAILED_VERIFICATION || http->result == CURLE_SSL_CACERT_BADFILE)
        return gang_fail_as(error, GANG_ERROR_DENIED,
                            "%s; set GANGLINE_HDFS_CA to a PEM file of the cluster's authority",
                            text);
    return gang_fail_as(error, GANG_ERROR_STORAGE, "%s", text);
}

int gang_http_send(struct gang_http *http, const void *bytes, size_t size, struct gang_error *error)
{
    int result = 0;
    http->outgoing = bytes;
    http->outgoing_size = size;
    while (result == 0 && (http->outgoing_size || !http->upload_began))
        result = http->done || http->spill.size ? 1 : advance(http, error);
    http->outgoing_size = 0;
    return result;
}

bool gang_http_has_sent(const struct gang_http *http)
{
    return http->upload_began;
}

int gang_http_answer(struct gang_http *http, struct gang_error *error)
{
    http->upload_ends = true;
    while (!http->done && !http->spill.size)
        if (advance(http, error) < 0)
            return -1;
    long status = 0;
    curl.easy_getinfo(http->easy, CURLINFO_RESPONSE_CODE, &status);
    return http->spill.size || outcome(http, error) == 0 ? (int)status : -1;
}

int64_t gang_http_length(const struct gang_http *http)
{
    /* CURLINFO_CONTENT_LENGTH_DOWNLOAD, whose name is deprecated for one that 7.29 lacks. */
    double length = -1;
    curl.easy_getinfo(http->easy, (CURLINFO)(CURLINFO_DOUBLE + 15), &length);
    return (int64_t)length;
}

ssize_t gang_http_receive(struct gang_http *http, void *buffer, size_t size,
                          struct gang_error *error)
{
    if (http->spill.size) {
        size = GANG_MIN(size, http->spill.size);
        memcpy(buffer, http->spill.data, size);
        gang_buffer_consume(&http->spill, size);
        return (ssize_t)size;
    }
    http->room = buffer;
    http->room_size = size;
    int result = advance(http, error);
    size -= http->room_size;
    http->room_size = 0;
    if (size)
        return (ssize_t)size;
    return result < 0 ? -1 : outcome(http, error);
}

int gang_http_receive_all(struct gang_http *http, struct gang_buffer *body,
                          struct gang_error *error)
{
    enum {
        STEP = 16 << 10
    };
    while (body->size <= LARGEST_ANSWER) {
        char *room = gang_buffer_reserve(body, STEP);
        ssize_t got = room ? gang_http_receive(http, room, STEP, error) : gang_fail_memory(error);
        if (got <= 0)
            return (int)got;
        body->size += (size_t)got;
    }
    return gang_fail_as(error, GANG_ERROR_STORAGE, "its answer is longer than %s",
                        gang_size_label(LARGEST_ANSWER).text);
}

const char *gang_http_location(const struct gang_http *http)
{
    const char *url = NULL;
    curl.easy_getinfo(http->easy, CURLINFO_REDIRECT_URL, &url);
    return url;
}

void gang_http_escape(struct gang_buffer *url, const char *text)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~/";
    while (*text) {
        size_t length = strspn(text, plain);
        gang_buffer_append(url, text, length);
        text += length;
        if (*text)
            gang_buffer_print(url, "%%%02X", (unsigned char)*text++);
    }
}
