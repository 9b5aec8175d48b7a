#include "fs/hdfs/cluster.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "fs/fs.h"
#include "fs/hdfs/mounts.h"
#include "fs/hdfs/resolve.h"

#include <pthread.h>
#include <string.h>

enum {
    SHUN_MS = 5 * 60 * 1000,
    ADDRESSES_KEPT_MS = 60 * 1000,
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct gang_cluster *clusters;

static void take_lock(void)
{
    pthread_mutex_lock(&lock);
}

static void drop_lock(void)
{
    pthread_mutex_unlock(&lock);
}

/* The idle connections are the parent's. Closing them in good order would end its TLS sessions. */
static void forget_connections(void)
{
    for (struct gang_cluster *cluster = clusters; cluster; cluster = cluster->next)
        cluster->idle_count = 0;
    drop_lock();
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(take_lock, drop_lock, forget_connections);
}

static void destroy(struct gang_cluster *cluster)
{
    for (int i = 0; i < cluster->namenode_count; i++) {
        free(cluster->namenodes[i].address);
        free(cluster->namenodes[i].rpc_address);
    }
    json_decref(cluster->mounts);
    free(cluster->url);
    free(cluster->proxied_user);
    free(cluster->key);
    free(cluster->user);
    free(cluster->token);
    json_decref(cluster->shunned);
    free(cluster);
}

/* A notebook may set any of these after its first try. */
static char *make_key(const char *scheme, const char *authority)
{
    static const char *const variables[] = {"HADOOP_CONF_DIR",  "HADOOP_HOME",
                                            "HADOOP_USER_NAME", "HADOOP_TOKEN_FILE_LOCATION",
                                            "KRB5CCNAME",       "GANGLINE_HDFS_TIMEOUT",
                                            "SPARK_USER",       "HADOOP_PROXY_USER"};
    GANG_AUTO_BUFFER struct gang_buffer key = {0};
    gang_buffer_print(&key, "%s://%s", scheme, authority);
    for (size_t i = 0; i < GANG_COUNT(variables); i++) {
        const char *value = getenv(variables[i]);
        gang_buffer_print(&key, "\n%s", value ? value : "");
    }
    return key.failed ? NULL : strdup(gang_buffer_text(&key));
}

static struct gang_cluster *find(const char *scheme, const char *authority,
                                 struct gang_error *error)
{
    char *key = make_key(scheme, authority);
    struct gang_cluster *cluster = clusters;
    while (key && cluster && !gang_text_is(cluster->key, key))
        cluster = cluster->next;
    if (key && cluster) {
        free(key);
        return cluster;
    }
    if (!key || !(cluster = calloc(1, sizeof *cluster))) {
        free(key);
        gang_fail_memory(error);
        return NULL;
    }
    cluster->key = key;
    cluster->shunned = json_object();
    cluster->url = gang_text_print("%s://%s", scheme, authority);
    if ((cluster->url ? gang_cluster_resolve(cluster, scheme, authority, error)
                      : gang_fail_memory(error)) < 0) {
        destroy(cluster);
        return NULL;
    }
    cluster->next = clusters;
    return clusters = cluster;
}

static char *normalize(const char *path)
{
    char *clean = malloc(strlen(path) + 2);
    size_t used = 0;
    for (size_t length; clean && *(path += strspn(path, "/")); path += length) {
        length = strcspn(path, "/");
        if (length == 2 && gang_text_starts(path, "..")) {
            const char *slash = memrchr(clean, '/', used);
            used = slash ? (size_t)(slash - clean) : 0;
        } else if (length != 1 || *path != '.') {
            clean[used++] = '/';
            memcpy(clean + used, path, length);
            used += length;
        }
    }
    if (clean)
        strcpy(clean + used, used ? "" : "/"); /* NOLINT(clang-analyzer-security.insecureAPI.*) */
    return clean;
}

static int parse_url(struct gang_hdfs_path *path, const char *text, struct gang_error *error)
{
    GANG_AUTO_FREE char *scheme = strndup(text, strcspn(text, ":"));
    const char *rest = strchr(text, ':') + 1;
    rest += gang_text_starts(rest, "//") ? 2 : 0;
    GANG_AUTO_FREE char *authority = strndup(rest, strcspn(rest, "/"));
    if (!scheme || !authority || !(path->inner = normalize(rest + strlen(authority))))
        return gang_fail_memory(error);
    gang_text_lower(scheme);
    if (!gang_text_is_valid(path->inner))
        return gang_fail_as(error, GANG_ERROR_ARGUMENT, "a name on HDFS must be UTF-8");
    take_lock();
    path->cluster = find(scheme, authority, error);
    drop_lock();
    return path->cluster ? 0 : -1;
}

/* As in Hadoop, the URL that a mount point leads to is not looked up in a table again. */
static int follow_mounts(struct gang_hdfs_path *path, struct gang_error *error)
{
    const json_t *table = path->cluster->mounts;
    json_auto_t *names = gang_mounts_list(table, path->inner);
    if (!names)
        return gang_fail_memory(error);
    if (json_object_size(names))
        path->mounted = json_incref(names);
    const char *rest;
    const char *target = gang_mounts_follow(table, path->inner, &rest);
    path->is_in_mount_table = path->mounted || (target && !*rest);
    path->is_virtual = !target;
    if (!target && !path->mounted)
        return gang_fail_as(error, GANG_ERROR_NOT_FOUND, "the mount table has no place for it");
    if (!target)
        return 0;
    GANG_AUTO_FREE char *url = gang_text_print("%s%s", target, rest);
    if (!url)
        return gang_fail_memory(error);
    if (!gang_fs_is_remote(url) || gang_fs_needs_fsspec(url))
        return gang_fail_as(error, GANG_ERROR_STORAGE,
                            "the mount table leads from there to %s, which is not on HDFS", url);
    free(path->inner);
    path->inner = NULL;
    return parse_url(path, url, error);
}

int gang_hdfs_path_parse(struct gang_hdfs_path *path, const char *text, struct gang_error *error)
{
    *path = (struct gang_hdfs_path){0};
    if (parse_url(path, text, error) < 0)
        return -1;
    return path->cluster->mounts ? follow_mounts(path, error) : 0;
}

void gang_hdfs_path_free(struct gang_hdfs_path *path)
{
    json_decref(path->mounted);
    path->mounted = NULL;
    free(path->inner);
    path->inner = NULL;
}

struct gang_http *gang_cluster_borrow(struct gang_cluster *cluster, struct gang_error *error)
{
    take_lock();
    struct gang_http *http = cluster->idle_count ? cluster->idle[--cluster->idle_count] : NULL;
    drop_lock();
    return http ? http : gang_http_create(error);
}

void gang_cluster_give_back(struct gang_cluster *cluster, struct gang_http *http)
{
    take_lock();
    bool kept = cluster->idle_count < GANG_MOST_IDLE_CLIENTS;
    if (kept)
        cluster->idle[cluster->idle_count++] = http;
    drop_lock();
    if (!kept)
        gang_http_destroy(http);
}

char *gang_cluster_token(struct gang_cluster *cluster)
{
    take_lock();
    char *token = cluster->token ? strdup(cluster->token) : NULL;
    drop_lock();
    return token;
}

void gang_cluster_set_token(struct gang_cluster *cluster, const char *token)
{
    take_lock();
    free(cluster->token);
    cluster->token = token ? strdup(token) : NULL;
    drop_lock();
}

void gang_cluster_shun(struct gang_cluster *cluster, const char *datanode)
{
    take_lock();
    json_object_set_new(cluster->shunned, datanode, json_integer(gang_now_ms() + SHUN_MS));
    drop_lock();
}

bool gang_cluster_shuns(struct gang_cluster *cluster, const char *datanode)
{
    take_lock();
    bool shuns = gang_json_integer(cluster->shunned, datanode) > gang_now_ms();
    drop_lock();
    return shuns;
}

void gang_cluster_keep_addresses(struct gang_cluster *cluster, json_t *addresses)
{
    take_lock();
    json_decref(cluster->addresses);
    cluster->addresses = addresses;
    cluster->addresses_time = gang_now_ms();
    drop_lock();
}

bool gang_cluster_recall_address(struct gang_cluster *cluster, const char *name, char *address,
                                 size_t room)
{
    take_lock();
    const char *known = gang_json_text(cluster->addresses, name);
    bool recalls = *known && gang_now_ms() - cluster->addresses_time < ADDRESSES_KEPT_MS;
    if (recalls)
        snprintf(address, room, "%s", known);
    drop_lock();
    return recalls;
}
