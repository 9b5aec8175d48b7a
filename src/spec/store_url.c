#include "spec/store_url.h"

#include "base/memory.h"
#include "base/text.h"
#include "engine/type.h"

#define SEPARATOR "://"
#define FILE_PREFIX "file" SEPARATOR
#define LOWER_CASE "abcdefghijklmnopqrstuvwxyz"
#define DIGITS "0123456789"

/* The parts of SCHEME://USER@HOST/PATH?QUERY, as pointers into it. */
struct url {
    const char *user, *host, *path, *query;
};

/* False if it has no scheme. */
static bool split(const char *text, struct url *url)
{
    size_t scheme = strspn(text, LOWER_CASE DIGITS "+.-");
    if (scheme == 0 || !gang_text_starts(text + scheme, SEPARATOR))
        return false;
    url->user = text + scheme + strlen(SEPARATOR);
    url->path = url->user + strcspn(url->user, "/?#");
    url->query = url->path + strcspn(url->path, "?#");
    const char *at = memrchr(url->user, '@', (size_t)(url->path - url->user));
    url->host = at ? at + 1 : url->user;
    return true;
}

enum gang_store_kind gang_store_kind_of(const char *store)
{
    if (!store || !*store)
        return GANG_STORE_DEFAULT;
    if (*store == '/')
        return GANG_STORE_PATH;
    if (gang_text_starts(store, "hdfs" SEPARATOR))
        return GANG_STORE_HDFS;
    return gang_text_starts(store, GANG_CLAIM_PREFIX) ? GANG_STORE_CLAIM : GANG_STORE_URL;
}

/* Azure's URLs have a container's name where others have a user's. */
static bool names_container(const char *store, const struct url *url)
{
    GANG_AUTO_FREE char *scheme = gang_format("%.*s", (int)strcspn(store, ":"), store);
    return gang_text_is_among(scheme, "abfs abfss az wasb wasbs") &&
           !memchr(url->user, ':', (size_t)(url->host - url->user));
}

char *gang_store_redact(const char *store)
{
    struct url url;
    if (!split(store, &url))
        return gang_format("%s", store);
    const char *shown = names_container(store, &url) ? url.user : url.host;
    return gang_format("%.*s%.*s", (int)(url.user - store), store, (int)(url.query - shown), shown);
}

int gang_store_refuse(const struct gang_job *job, const char *fix, struct gang_error *error)
{
    GANG_AUTO_FREE char *shown = gang_store_redact(job->store);
    return gang_fail(error, "%s: the %s engine cannot use %s; %s",
                     gang_job_place(job, NULL, "store"), job->engine, shown, fix);
}

int gang_store_check(const struct gang_job *job, struct gang_error *error)
{
    if (gang_store_kind_of(job->store) != GANG_STORE_CLAIM ||
        gang_job_engine(job)->traits.runs_pods)
        return 0;
    return gang_store_refuse(job, "write a shared path, hdfs:///PATH or an object store's URL",
                             error);
}

/* A password with a "/" in it would pass for a port and a path, and so would be shown. */
static bool has_bad_port(const struct url *url)
{
    const char *colon = memrchr(url->host, ':', (size_t)(url->path - url->host));
    bool is_ipv6 = url->path > url->host && url->path[-1] == ']';
    return colon && !is_ipv6 && colon + 1 + strspn(colon + 1, DIGITS) != url->path;
}

static bool is_claim(const struct url *url)
{
    size_t name = strspn(url->user, LOWER_CASE DIGITS ".-");
    return name && url->user + name == url->path && !*url->query && !strstr(url->path, "/..") &&
           !strchr(url->path, '$');
}

static char *make_absolute(const char *path)
{
    if (*path == '/')
        return gang_format("%s", path);
    if (gang_text_starts(path, "~/") && getenv("HOME"))
        return gang_format("%s%s", getenv("HOME"), path + 1);
    GANG_AUTO_FREE char *here = getcwd(NULL, 0);
    return here ? gang_format("%s/%s", here, path) : NULL;
}

/* No message here repeats the text, which may hold a password. */
int gang_read_store(struct gang_cursor *cursor, const struct gang_field *field,
                    const struct gang_node *node, void *target)
{
    char **store = target;
    if (gang_read_text(cursor, field, node, store) < 0)
        return -1;
    struct url url;
    bool is_file = gang_text_starts(*store, FILE_PREFIX "/");
    if (is_file || !strchr(*store, ':') || **store == '/') {
        GANG_AUTO_FREE char *path = make_absolute(*store + (is_file ? strlen(FILE_PREFIX) : 0));
        if (!path)
            return gang_cursor_fail(cursor, node, "the current folder is gone");
        gang_set_text(store, path);
        return 0;
    }
    if (!split(*store, &url) || gang_text_starts(*store, FILE_PREFIX))
        return gang_cursor_fail(cursor, node,
                                "this must be a path, or a URL such as hdfs:///user/me/store, "
                                "s3://bucket/store or pvc://NAME");
    if (has_bad_port(&url))
        return gang_cursor_fail(cursor, node,
                                "its port is not a number; in a password, write / as %%2F, "
                                "? as %%3F and # as %%23");
    if (gang_store_kind_of(*store) == GANG_STORE_HDFS && (url.user != url.host || *url.query))
        return gang_cursor_fail(cursor, node, "an hdfs:// URL takes no user and no query");
    if (gang_store_kind_of(*store) == GANG_STORE_CLAIM && !is_claim(&url))
        return gang_cursor_fail(cursor, node,
                                "write pvc://NAME or pvc://NAME/FOLDER, with the name of a "
                                "PersistentVolumeClaim");
    return 0;
}
