#include "fs/hdfs/webhdfs.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"
#include "fs/hdfs/namenode.h"

#include <ctype.h>
#include <string.h>

enum {
    REDIRECT = 307,
    UNAUTHORIZED = 401,
    ROUNDS_IF_NONE_ANSWERS = 3,
    FIRST_PAUSE_MS = 100,
    LONGEST_PAUSE_MS = 2000,
    MOST_TRIES = 8, /* of DataNodes, for one call */
};

enum verdict {
    ANSWERED,
    REFUSED, /* for good */
    NOT_NOW, /* it is on standby, or starting */
    NO_ANSWER,
    STRANGER, /* it wants other credentials */
};

/* The status is no guide: nearly all of these come as 403. */
static const struct {
    const char *name;
    enum verdict verdict;
    enum gang_error_code code;
    const char *text; /* in place of the server's, which repeats the path */
} exceptions[] = {
    {"StandbyException", NOT_NOW, GANG_ERROR_STORAGE, "it is on standby"},
    {"ObserverRetryOnActiveException", NOT_NOW, GANG_ERROR_STORAGE, "it is an observer"},
    {"RetriableException", NOT_NOW, GANG_ERROR_STORAGE},
    {"InvalidToken", STRANGER, GANG_ERROR_DENIED, "the delegation token has ended, or is unknown"},
    {"FileNotFoundException", REFUSED, GANG_ERROR_NOT_FOUND, "No such file or directory"},
    {"FileAlreadyExistsException", REFUSED, GANG_ERROR_EXISTS},
    {"ParentNotDirectoryException", REFUSED, GANG_ERROR_NOT_FOLDER},
    {"PathIsNotEmptyDirectoryException", REFUSED, GANG_ERROR_NOT_EMPTY, "Directory not empty"},
    {"AccessControlException", REFUSED, GANG_ERROR_DENIED},
    {"AuthorizationException", REFUSED, GANG_ERROR_DENIED},
    {"SecurityException", REFUSED, GANG_ERROR_DENIED},
    {"IllegalArgumentException", REFUSED, GANG_ERROR_ARGUMENT},
    {"InvalidPathException", REFUSED, GANG_ERROR_ARGUMENT},
    {"UnsupportedOperationException", REFUSED, GANG_ERROR_ARGUMENT},
    {"QueryParamException", REFUSED, GANG_ERROR_ARGUMENT},
};

struct exchange {
    const struct gang_hdfs_path *path;
    const struct gang_webhdfs_call *call;
    bool carries_data; /* so that it is to be redirected */
    struct gang_http *http;
    json_t *answer; /* for a redirect, {"Location": url} */
};

struct gang_label gang_webhdfs_number(uint64_t number)
{
    struct gang_label label;
    snprintf(label.text, sizeof label.text, "%llu", (unsigned long long)number);
    return label;
}

struct gang_label gang_webhdfs_mode(int mode)
{
    struct gang_label label;
    snprintf(label.text, sizeof label.text, "%o", (unsigned)mode);
    return label;
}

/* Returns whether it was not excluded yet. */
static bool exclude(struct gang_detour *detour, const char *datanode)
{
    size_t length = strlen(datanode);
    for (const char *listed = gang_buffer_text(&detour->excluded); *listed;) {
        size_t listed_length = strcspn(listed, ",");
        if (listed_length == length && strncmp(listed, datanode, length) == 0)
            return false;
        listed += listed_length + strspn(listed + listed_length, ",");
    }
    gang_buffer_print(&detour->excluded, "%s%s", detour->excluded.size ? "," : "", datanode);
    return true;
}

/* A redirect has the DataNode's name, but a NameNode looks only for its address. A Router chooses
 * the same one again until it is also given the port of its data transfer protocol. */
bool gang_detour_avoid(struct gang_detour *detour, struct gang_cluster *cluster,
                       const char *datanode)
{
    char address[NI_MAXHOST], with_port[NI_MAXHOST + sizeof cluster->datanode_port];
    gang_namenode_find_datanode(cluster, datanode, address);
    snprintf(with_port, sizeof with_port, "%s:%s", address, cluster->datanode_port);
    if (!exclude(detour, address) && !exclude(detour, with_port))
        return false;
    return ++detour->tries < MOST_TRIES;
}

const char *gang_detour_text(struct gang_detour *detour)
{
    return detour->excluded.size ? gang_buffer_text(&detour->excluded) : NULL;
}

void gang_detour_free(struct gang_detour *detour)
{
    gang_buffer_free(&detour->excluded);
}

static enum verdict explain(int status, const json_t *body, struct gang_error *error)
{
    const json_t *remote = json_object_get(body, "RemoteException");
    const char *name = gang_json_text(remote, "exception");
    const char *message = gang_json_text(remote, "message");
    /* What goes wrong with a token comes wrapped. */
    if (gang_text_is(name, "SecurityException") || gang_text_is(name, "InvalidToken"))
        for (size_t i = 0; i < GANG_COUNT(exceptions) && exceptions[i].verdict != REFUSED; i++)
            if (strstr(message, exceptions[i].name)) {
                name = exceptions[i].name;
                break;
            }
    if (gang_text_is(name, "AccessControlException") && strstr(message, "is not a directory"))
        name = "ParentNotDirectoryException";
    int length = (int)strcspn(message, "\n");
    for (size_t i = 0; i < GANG_COUNT(exceptions); i++) {
        const char *own = exceptions[i].text;
        if (!gang_text_is(name, exceptions[i].name))
            continue;
        gang_fail_as(error, exceptions[i].code, "%.*s", own ? (int)strlen(own) : length,
                     own ? own : message);
        return exceptions[i].verdict;
    }
    if (status == UNAUTHORIZED) {
        gang_fail_as(error, GANG_ERROR_DENIED,
                     "the cluster wants Kerberos, and we have no ticket that it takes; run kinit");
        return STRANGER;
    }
    if (*name)
        gang_fail_as(error, GANG_ERROR_STORAGE, "%s: %.*s", name, length, message);
    else
        gang_fail_as(error, GANG_ERROR_STORAGE, "it answered with status %d, and not as WebHDFS",
                     status);
    return *name ? REFUSED : NO_ANSWER;
}

static json_t *receive_json(struct gang_http *http, int *status, struct gang_error *error)
{
    GANG_AUTO_BUFFER struct gang_buffer body = {0};
    if (gang_http_receive_all(http, &body, error) < 0) {
        *status = -1;
        return NULL;
    }
    return body.size ? json_loadb(body.data, body.size, JSON_ALLOW_NUL, NULL) : json_object();
}

static void compose(struct gang_buffer *url, const struct exchange *exchange, const char *namenode,
                    const char *token)
{
    const struct gang_cluster *cluster = exchange->path->cluster;
    gang_buffer_print(url, "http%s://%s/webhdfs/v1", cluster->uses_tls ? "s" : "", namenode);
    gang_http_escape(url, exchange->path->inner);
    gang_buffer_print(url, "?op=%s", exchange->call->op);
    for (const char *const *pair = exchange->call->parameters; *pair; pair += 2) {
        if (!pair[1])
            continue;
        gang_buffer_print(url, "&%s=", pair[0]);
        gang_http_escape(url, pair[1]);
    }
    if (token || !cluster->uses_kerberos) {
        gang_buffer_print(url, "&%s=", token ? "delegation" : "user.name");
        gang_http_escape(url, token ? token : cluster->user);
    }
    if (!token && cluster->proxied_user) {
        gang_buffer_print(url, "&doas=");
        gang_http_escape(url, cluster->proxied_user);
    }
}

static enum verdict ask_one(struct exchange *exchange, const char *namenode, const char *token,
                            struct gang_error *error)
{
    const struct gang_cluster *cluster = exchange->path->cluster;
    GANG_AUTO_BUFFER struct gang_buffer url = {0};
    compose(&url, exchange, namenode, token);
    const struct gang_http_request request = {exchange->call->method, gang_buffer_text(&url),
                                              .negotiates = cluster->uses_kerberos && !token,
                                              .timeout_ms = cluster->timeout_ms};
    if ((url.failed ? gang_fail_memory(error) : gang_http_begin(exchange->http, &request, error)))
        return REFUSED;
    int status = gang_http_answer(exchange->http, error);
    if (status / 100 == 2 && exchange->carries_data) {
        gang_fail_as(error, GANG_ERROR_ARGUMENT,
                     "%s is a gateway such as HttpFS; give the address of a NameNode", namenode);
        return REFUSED;
    }
    json_auto_t *body = status < 0 ? NULL : receive_json(exchange->http, &status, error);
    if (status < 0)
        return error->code == GANG_ERROR_DENIED ? REFUSED : NO_ANSWER;
    if (status == REDIRECT && exchange->carries_data)
        exchange->answer = json_pack("{ss?}", "Location", gang_http_location(exchange->http));
    else if (status / 100 == 2 && json_is_object(body))
        exchange->answer = json_incref(body);
    return exchange->answer ? ANSWERED : explain(status, body, error);
}

/* If it is refused as a stranger, tries what else we have: a ticket in place of a name, or of a
 * token that has ended. */
static enum verdict ask_as_known(struct exchange *exchange, const char *namenode,
                                 struct gang_error *error)
{
    struct gang_cluster *cluster = exchange->path->cluster;
    bool wants_ticket = gang_text_is(exchange->call->op, "GETDELEGATIONTOKEN");
    GANG_AUTO_FREE char *token = wants_ticket ? NULL : gang_cluster_token(cluster);
    bool by_ticket = cluster->uses_kerberos && !token;
    enum verdict verdict = ask_one(exchange, namenode, token, error);
    if (verdict != STRANGER || by_ticket)
        return verdict;
    struct gang_error first = *error;
    cluster->uses_kerberos = true;
    verdict = ask_one(exchange, namenode, NULL, error);
    if (verdict == ANSWERED)
        gang_cluster_set_token(cluster, NULL);
    else if (verdict == STRANGER && token)
        *error = first;
    return verdict;
}

/* Calls only the server that the path names, and reads only from one that is active. */
static enum verdict ask_if_right(struct exchange *exchange, struct gang_namenode *namenode,
                                 struct gang_error *error)
{
    const struct gang_cluster *cluster = exchange->path->cluster;
    int is_right = gang_namenode_confirm(cluster, namenode, exchange->http, error);
    if (is_right == 0)
        return NO_ANSWER;
    if (is_right > 0 && gang_text_is(exchange->call->method, "GET"))
        is_right = gang_namenode_is_active(cluster, namenode, exchange->http, error);
    if (is_right < 0)
        return error->code == GANG_ERROR_DENIED ? REFUSED : NO_ANSWER;
    if (is_right)
        return ask_as_known(exchange, namenode->address, error);
    gang_fail_as(error, GANG_ERROR_STORAGE, "it is on standby, or an observer");
    return NOT_NOW;
}

/* Returns how the round went at best, with every NameNode's reason if none answered. */
static enum verdict ask_each(struct exchange *exchange, struct gang_error *error)
{
    struct gang_cluster *cluster = exchange->path->cluster;
    GANG_AUTO_BUFFER struct gang_buffer reasons = {0};
    enum verdict best = NO_ANSWER;
    for (int i = 0, first = cluster->active; i < cluster->namenode_count; i++) {
        int number = (first + i) % cluster->namenode_count;
        enum verdict verdict = ask_if_right(exchange, &cluster->namenodes[number], error);
        if (verdict != NOT_NOW && verdict != NO_ANSWER) {
            cluster->active = number;
            return verdict;
        }
        best = verdict == NOT_NOW ? verdict : best;
        gang_buffer_print(&reasons, "%s%s: %s", i ? "; " : "", cluster->namenodes[number].address,
                          error->text);
    }
    gang_fail_as(error, GANG_ERROR_STORAGE, "%s", gang_buffer_text(&reasons));
    return best;
}

static void ask_until_answered(struct exchange *exchange, struct gang_error *error)
{
    int64_t timeout = exchange->path->cluster->timeout_ms;
    int64_t deadline = gang_now_ms() + timeout;
    int silent_rounds = 0;
    for (int pause = FIRST_PAUSE_MS;; pause = GANG_MIN(2 * pause, LONGEST_PAUSE_MS)) {
        enum verdict verdict = ask_each(exchange, error);
        if (verdict != NOT_NOW && verdict != NO_ANSWER)
            return;
        silent_rounds = verdict == NO_ANSWER ? silent_rounds + 1 : 0;
        bool late = gang_now_ms() >= deadline;
        if (verdict == NO_ANSWER && (late || silent_rounds == ROUNDS_IF_NONE_ANSWERS)) {
            gang_fail_in(error, "no NameNode answers on its HTTP port");
            if (exchange->path->cluster->namenodes[0].is_guess)
                gang_fail_as(error, error->code,
                             "%s; if it has another HTTP port, write webhdfs://HOST:PORT/path",
                             error->text);
            return;
        }
        if (late) {
            gang_fail_in(error, "waited %s for an active NameNode",
                         gang_duration_label(timeout).text);
            return;
        }
        gang_sleep_ms(pause);
    }
}

/* By the default of dfs.webhdfs.user.provider.user.pattern. */
static bool is_usual_name(const char *user)
{
    const char *rest = user + strspn(user, GANG_PLAIN_LETTERS);
    return (isalpha((unsigned char)*user) || *user == '_') && (!*rest || gang_text_is(rest, "$"));
}

/* The server refuses a user's name as it does any argument. If it also refuses a call that has no
 * other argument, the name is the cause. */
static void explain_user(const struct exchange *refused, struct gang_error *error)
{
    const struct gang_cluster *cluster = refused->path->cluster;
    if (error->code != GANG_ERROR_ARGUMENT || cluster->uses_kerberos ||
        is_usual_name(cluster->user))
        return;
    const struct gang_webhdfs_call call = {"GET", "GETHOMEDIRECTORY"};
    struct exchange probe = {refused->path, &call, .http = refused->http};
    struct gang_error second;
    ask_each(&probe, &second);
    if (!probe.answer && second.code == GANG_ERROR_ARGUMENT)
        gang_fail_as(error, GANG_ERROR_DENIED,
                     "WebHDFS does not take \"%s\" as a user's name; set HADOOP_USER_NAME to your "
                     "name on HDFS, or have dfs.webhdfs.user.provider.user.pattern widened on the "
                     "cluster",
                     cluster->user);
    json_decref(probe.answer);
}

static json_t *ask(const struct gang_hdfs_path *path, const struct gang_webhdfs_call *call,
                   bool carries_data, struct gang_error *error)
{
    if (getenv("GANGLINE_DISCARD_WRITES") && !gang_text_is(call->method, "GET")) {
        gang_fail_as(error, GANG_ERROR_DENIED, "a trial of `gangline tune` may not change HDFS");
        return NULL;
    }
    struct exchange exchange = {path, call, carries_data,
                                gang_cluster_borrow(path->cluster, error)};
    if (!exchange.http)
        return NULL;
    ask_until_answered(&exchange, error);
    if (!exchange.answer)
        explain_user(&exchange, error);
    gang_cluster_give_back(path->cluster, exchange.http);
    return exchange.answer;
}

json_t *gang_webhdfs_ask(const struct gang_hdfs_path *path, const struct gang_webhdfs_call *call,
                         struct gang_error *error)
{
    return ask(path, call, false, error);
}

/* Given a ticket, the NameNode would make and remember a new token for every redirect. */
static int get_token(const struct gang_hdfs_path *path, struct gang_error *error)
{
    GANG_AUTO_FREE char *token = gang_cluster_token(path->cluster);
    if (token || !path->cluster->uses_kerberos)
        return 0;
    json_auto_t *answer =
        gang_webhdfs_ask(path, &(struct gang_webhdfs_call){"GET", "GETDELEGATIONTOKEN"}, error);
    const char *text = gang_json_text(json_object_get(answer, "Token"), "urlString");
    if (*text)
        gang_cluster_set_token(path->cluster, text);
    return answer ? 0 : -1;
}

/* A new URL, with `offset` as the value of that parameter unless it is NULL; or NULL. */
static char *with_offset(const char *url, const char *offset)
{
    const char *old = strstr(url + strcspn(url, "?"), "&offset=");
    if (!offset)
        return strdup(url);
    if (!old)
        return gang_text_print("%s&offset=%s", url, offset);
    return gang_text_print("%.*s&offset=%s%s", (int)(old - url), url, offset,
                           old + 1 + strcspn(old + 1, "&"));
}

int gang_webhdfs_begin(const struct gang_hdfs_path *path, const struct gang_webhdfs_call *call,
                       struct gang_http *http, char datanode[256], struct gang_error *error)
{
    *datanode = '\0';
    json_auto_t *answer = get_token(path, error) < 0 ? NULL : ask(path, call, true, error);
    if (!answer)
        return -1;
    const char *url = gang_json_text(answer, "Location");
    if (!gang_text_starts(url, "https://") &&
        (path->cluster->uses_tls || !gang_text_starts(url, "http://")))
        return gang_fail_as(error, GANG_ERROR_DENIED, "the NameNode did not name a DataNode%s",
                            path->cluster->uses_tls ? " with TLS" : "");
    sscanf(strstr(url, "://"), "://%255[^/?]", datanode);
    char address[NI_MAXHOST], pinned[2 * NI_MAXHOST];
    bool is_pinned = gang_namenode_find_datanode(path->cluster, datanode, address);
    snprintf(pinned, sizeof pinned, "%s:%s", datanode, address);
    GANG_AUTO_FREE char *target = with_offset(url, call->datanode_offset);
    if (!target)
        return gang_fail_memory(error);
    const struct gang_http_request request = {
        call->method, target, .uploads = !gang_text_is(call->method, "GET"),
        .timeout_ms = path->cluster->timeout_ms, .pinned = is_pinned ? pinned : NULL};
    return gang_http_begin(http, &request, error);
}

int gang_webhdfs_check(struct gang_http *http, struct gang_error *error)
{
    int status = gang_http_answer(http, error);
    if (status / 100 == 2)
        return 0;
    json_auto_t *body = status < 0 ? NULL : receive_json(http, &status, error);
    if (status >= 0)
        explain(status, body, error);
    return -1;
}
