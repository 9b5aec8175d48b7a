#include "fs/hdfs/resolve.h"

#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"
#include "fs/hdfs/mounts.h"
#include "fs/hdfs/site.h"
#include "fs/hdfs/token.h"

#include <ctype.h>
#include <netdb.h>
#include <string.h>
#include <sys/stat.h>

#define RPC_KEY "dfs.namenode.rpc-address"
#define RPC_PORT "8020"
#define CUSTOMARY_RPC_PORTS "8020 9000 9820"
#define ROUTER_RPC_PORT "8888"
#define HOST_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._:[]"

enum {
    USUAL_TIMEOUT_MS = 60000,
    USUAL_UMASK = 022,
};

struct resolving {
    struct gang_cluster *cluster;
    const json_t *site;
    const char *folder;
    char service[256]; /* the name service, or "" */
    struct gang_error *error;
};

/* The two parts of "host:port", of which either may be empty. */
struct address {
    char host[256];
    const char *port;
};

static struct address split(const char *text)
{
    struct address address = {.port = ""};
    text = text ? text : "";
    const char *colon = strrchr(text, ':');
    if (colon && !strchr(colon, ']'))
        address.port = colon + 1;
    snprintf(address.host, sizeof address.host, "%.*s",
             (int)(*address.port ? (size_t)(colon - text) : strlen(text)), text);
    return address;
}

static bool is_address(const char *text)
{
    struct address address = split(text);
    return *address.host && !text[strspn(text, HOST_LETTERS)] &&
           !address.port[strspn(address.port, "0123456789")];
}

/* `rpc` may be NULL. Returns the new entry, or NULL. */
static struct gang_namenode *add_namenode(struct resolving *at, const char *host, const char *port,
                                          const struct address *rpc)
{
    struct gang_cluster *cluster = at->cluster;
    if (cluster->namenode_count == GANG_MOST_NAMENODES) {
        gang_fail_as(at->error, GANG_ERROR_STORAGE, "%s has over %d addresses to try", at->service,
                     GANG_MOST_NAMENODES);
        return NULL;
    }
    struct gang_namenode *added = &cluster->namenodes[cluster->namenode_count++];
    added->address = gang_text_print("%s:%s", host, port);
    if (rpc && *rpc->host)
        added->rpc_address = gang_text_print("%s:%s", rpc->host, *rpc->port ? rpc->port : RPC_PORT);
    else
        added->rpc_address = strdup("");
    if (!added->address || !added->rpc_address)
        gang_fail_memory(at->error);
    else if (!is_address(added->address))
        gang_fail_as(at->error, GANG_ERROR_STORAGE,
                     "the files in %s give \"%s\" as a NameNode's address", at->folder,
                     added->address);
    else
        return added;
    return NULL;
}

/* `daemon` is "namenode" or "federation.router". */
static struct address web_address(const struct resolving *at, const char *daemon,
                                  const char *suffix)
{
    const char *protocol = at->cluster->uses_tls ? "https" : "http";
    return split(gang_site_get(at->site, "dfs.%s.%s-address%s", daemon, protocol, suffix));
}

static const char *namenode_web_port(const struct resolving *at)
{
    const char *port = web_address(at, "namenode", "").port;
    if (*port)
        return port;
    return at->cluster->uses_tls ? "9871" : "9870";
}

static const char *router_web_port(const struct resolving *at)
{
    const char *port = web_address(at, "federation.router", "").port;
    if (*port)
        return port;
    return at->cluster->uses_tls ? "50072" : "50071";
}

static bool has_routers_port(const struct resolving *at, const struct address *rpc)
{
    const char *port = split(gang_site_get(at->site, "dfs.federation.router.rpc-address")).port;
    return gang_text_is(rpc->port, *port ? port : ROUTER_RPC_PORT);
}

static const char *host_or(const struct address *web, const struct address *rpc)
{
    return *web->host && !gang_text_is(web->host, "0.0.0.0") ? web->host : rpc->host;
}

/* An RPC address may be a NameNode's or a Router's, and one host may have both. So the server at a
 * guessed address has to confirm that it is the one; see namenode.h. */
static int add_guess(struct resolving *at, const char *host, const char *port,
                     const struct address *rpc, bool is_customary)
{
    struct gang_namenode *added = add_namenode(at, host, port, rpc);
    if (!added)
        return -1;
    added->is_guess = true;
    added->is_customary = is_customary;
    return 0;
}

static int add_likeliest(struct resolving *at, const struct address *rpc)
{
    if (has_routers_port(at, rpc))
        return add_guess(at, rpc->host, router_web_port(at), rpc, true);
    bool is_customary = !*rpc->port || gang_text_is_among(rpc->port, CUSTOMARY_RPC_PORTS);
    return add_guess(at, rpc->host, namenode_web_port(at), rpc, is_customary);
}

/* After all the likeliest, since a port behind a firewall costs a time-out. */
static int add_second_guesses(struct resolving *at)
{
    for (int i = 0, count = at->cluster->namenode_count; i < count; i++) {
        const struct gang_namenode *first = &at->cluster->namenodes[i];
        struct address rpc = split(first->rpc_address);
        const char *port = has_routers_port(at, &rpc) ? namenode_web_port(at) : router_web_port(at);
        if (first->is_guess && add_guess(at, rpc.host, port, &rpc, false) < 0)
            return -1;
    }
    return 0;
}

/* `suffix` is that of its keys: "", ".service" or ".service.id". */
static int add_configured(struct resolving *at, const char *suffix, const struct address *rpc)
{
    struct address web = web_address(at, "namenode", suffix);
    if (!*web.host && !*web.port)
        return add_likeliest(at, rpc);
    const char *port = *web.port ? web.port : namenode_web_port(at);
    return add_namenode(at, host_or(&web, rpc), port, rpc) ? 0 : -1;
}

/* Returns whether the name is that of a name service. */
static int add_service(struct resolving *at, const char *name)
{
    const char *ids = gang_site_get(at->site, "dfs.ha.namenodes.%s", name);
    if (!ids && !gang_site_get(at->site, RPC_KEY ".%s", name))
        return 0;
    snprintf(at->service, sizeof at->service, "%s", name);
    do {
        int length = ids ? (int)strcspn(ids, ", \t\r\n") : 0;
        char suffix[400];
        snprintf(suffix, sizeof suffix, ".%s%s%.*s", name, ids ? "." : "", length, ids ? ids : "");
        struct address rpc = split(gang_site_get(at->site, RPC_KEY "%s", suffix));
        if (add_configured(at, suffix, &rpc) < 0)
            return -1;
        if (ids)
            ids += length + (int)strspn(ids + length, ", \t\r\n");
    } while (ids && *ids);
    return 1;
}

/* The port of an hdfs:// path is for RPC, so the NameNode's HTTP address has to be looked up. One
 * of a pair stands for the pair. */
static int add_by_rpc_address(struct resolving *at, const char *authority, bool is_default)
{
    struct address wanted = split(authority);
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)at->site, key, value) {
        struct address rpc = split(json_string_value(value));
        if (!gang_text_starts(key, RPC_KEY) || strcasecmp(rpc.host, wanted.host) != 0 ||
            !gang_text_is(*rpc.port ? rpc.port : RPC_PORT, *wanted.port ? wanted.port : RPC_PORT))
            continue;
        const char *suffix = key + strlen(RPC_KEY);
        char service[256] = "";
        sscanf(suffix, ".%255[^.]", service);
        int found = add_service(at, service);
        return found ? GANG_MIN(found, 0) : add_configured(at, suffix, &wanted);
    }
    /* The site files' HTTP address is of the default cluster, unless that is behind a Router. */
    struct address web = web_address(at, "namenode", "");
    if (is_default && *web.port && !has_routers_port(at, &wanted))
        return add_guess(at, host_or(&web, &wanted), web.port, &wanted, true);
    return add_likeliest(at, &wanted);
}

/* A new string, which is empty unless fs.defaultFS is on HDFS. */
static char *default_authority(const json_t *site, bool *is_web)
{
    const char *url = gang_site_default_fs(site);
    const char *start = strcasestr(url, "hdfs://");
    *is_web = start && start != url;
    start = start ? start + strlen("hdfs://") : "";
    return strndup(start, strcspn(start, "/"));
}

static bool is_namenode_of(const struct resolving *at, const char *service)
{
    const struct gang_cluster *cluster = at->cluster;
    struct address named = split(service);
    bool found = false;
    for (int i = 0; i < cluster->namenode_count && !found; i++) {
        struct address namenode = split(cluster->namenodes[i].address);
        const char *rpc_port = split(cluster->namenodes[i].rpc_address).port;
        struct addrinfo *all = NULL;
        if (*rpc_port && !gang_text_is(named.port, rpc_port) &&
            !gang_text_is(named.port, namenode.port))
            continue;
        found = strcasecmp(named.host, namenode.host) == 0;
        if (found || getaddrinfo(namenode.host, NULL, NULL, &all) != 0)
            continue;
        for (const struct addrinfo *one = all; one && !found; one = one->ai_next) {
            char number[NI_MAXHOST];
            found = getnameinfo(one->ai_addr, one->ai_addrlen, number, sizeof number, NULL, 0,
                                NI_NUMERICHOST) == 0 &&
                    gang_text_is(number, named.host);
        }
        freeaddrinfo(all);
    }
    return found;
}

/* A token's service is "ha-hdfs:name", or a NameNode's address. No cluster is shown another's. */
static int find_token(struct resolving *at)
{
    const char *path = getenv("HADOOP_TOKEN_FILE_LOCATION");
    if (!path || !*path)
        return 0;
    json_auto_t *tokens = gang_tokens_read(path, at->error);
    const char *service;
    json_t *token;
    json_object_foreach(tokens, service, token) {
        if (gang_text_starts(service, "ha-") ? !gang_text_is(split(service).port, at->service)
                                             : !is_namenode_of(at, service))
            continue;
        at->cluster->token = strdup(json_string_value(token));
        break;
    }
    return tokens ? 0 : -1;
}

/* Hadoop writes it in octal, or as the rights that it leaves: "u=rwx,g=rx,o=". */
static int read_umask(const char *text)
{
    if (!text || isdigit((unsigned char)*text))
        return text ? (int)(strtol(text, NULL, 8) & ACCESSPERMS) : USUAL_UMASK;
    static const char letters[] = "ugoarwx";
    static const int bits[] = {S_IRWXU, S_IRWXG, S_IRWXO, ACCESSPERMS, 0444, 0222, 0111};
    int left = 0;
    for (int whom = 0; *text; text++) {
        const char *letter = strchr(letters, *text);
        if (letter && strchr("rwx", *text))
            left |= whom & bits[letter - letters];
        else if (letter || *text == ',')
            whom = letter ? whom | bits[letter - letters] : 0;
    }
    return ACCESSPERMS & ~left;
}

static bool wants_tls(const json_t *site)
{
    bool wants_privacy = gang_site_says(site, "dfs.encrypt.data.transfer", "true") ||
                         gang_site_says(site, "dfs.data.transfer.protection", "privacy");
    return gang_site_says(site, "dfs.http.policy", "HTTPS_ONLY") ||
           (wants_privacy && gang_site_says(site, "dfs.http.policy", "HTTP_AND_HTTPS"));
}

static int read_users(struct resolving *at)
{
    struct gang_cluster *cluster = at->cluster;
    const char *proxied = getenv("HADOOP_PROXY_USER");
    if (proxied && *proxied && !(cluster->proxied_user = strdup(proxied)))
        return gang_fail_memory(at->error);
    if (!(cluster->user = gang_site_user()))
        return gang_fail_memory(at->error);
    /* With no rules of the site's own, me@EXAMPLE.COM and me/host@EXAMPLE.COM are "me" to Hadoop.
     */
    const char *rules = gang_json_text(at->site, "hadoop.security.auth_to_local");
    if (!strstr(rules, "RULE:") && strchr(cluster->user, '@'))
        cluster->user[strcspn(cluster->user, "/@")] = '\0';
    return 0;
}

static int read_settings(struct resolving *at, const char *scheme)
{
    struct gang_cluster *cluster = at->cluster;
    const json_t *site = at->site;
    bool is_native = strcasecmp(scheme, "hdfs") == 0;
    cluster->uses_tls = is_native ? wants_tls(site) : strcasecmp(scheme, "swebhdfs") == 0;
    cluster->umask = read_umask(gang_site_get(site, "fs.permissions.umask-mode"));
    cluster->uses_kerberos = gang_site_says(site, "hadoop.security.authentication", "kerberos");
    cluster->uses_host_names = gang_site_says(site, "dfs.client.use.datanode.hostname", "true");
    const char *port = split(gang_site_get(site, "dfs.datanode.address")).port;
    snprintf(cluster->datanode_port, sizeof cluster->datanode_port, "%s", *port ? port : "9866");
    /* We do not speak the SASL that these ask for. */
    cluster->allows_direct = is_native && !gang_site_get(site, "dfs.data.transfer.protection") &&
                             !gang_site_says(site, "dfs.encrypt.data.transfer", "true");
    if (!gang_size_parse(gang_json_text(site, "dfs.blocksize"), &cluster->block_size))
        cluster->block_size = 0;
    if (!gang_integer_parse(gang_json_text(site, "dfs.replication"), &cluster->replication))
        cluster->replication = 0;
    cluster->wants_trash = strtod(gang_json_text(site, "fs.trash.interval"), NULL) > 0;
    const char *timeout = getenv("GANGLINE_HDFS_TIMEOUT");
    cluster->timeout_ms = USUAL_TIMEOUT_MS;
    if (timeout && (!gang_duration_parse(timeout, &cluster->timeout_ms) || !cluster->timeout_ms))
        return gang_fail_as(at->error, GANG_ERROR_ARGUMENT,
                            "GANGLINE_HDFS_TIMEOUT: \"%s\" is not a time; write 90s or 5m",
                            timeout);
    return read_users(at);
}

static int find_namenodes(struct resolving *at, const char *scheme, const char *authority)
{
    bool default_is_web;
    GANG_AUTO_FREE char *usual = default_authority(at->site, &default_is_web);
    if (!usual)
        return gang_fail_memory(at->error);
    bool has_web_port = strcasecmp(scheme, "hdfs") != 0;
    if (!*authority || gang_text_is(authority, "default")) {
        if (!*usual)
            return gang_fail_as(at->error, GANG_ERROR_STORAGE,
                                "%s/core-site.xml names no HDFS as fs.defaultFS; set "
                                "HADOOP_CONF_DIR, or write hdfs://host:port/path",
                                at->folder);
        authority = usual;
        has_web_port = default_is_web;
    }
    if (!is_address(authority))
        return gang_fail_as(at->error, GANG_ERROR_ARGUMENT,
                            "\"%s\" is neither a name service nor a host and port; for the default "
                            "cluster, write three slashes",
                            authority);
    struct address address = split(authority);
    if (gang_mounts_read(at->site, scheme, address.host, &at->cluster->mounts, at->error) < 0)
        return -1;
    int found = add_service(at, gang_text_is(address.port, RPC_PORT) ? address.host : authority);
    if (found)
        return GANG_MIN(found, 0);
    if (has_web_port && *address.port)
        return add_namenode(at, address.host, address.port, NULL) ? 0 : -1;
    return add_by_rpc_address(at, authority, gang_text_is(authority, usual));
}

int gang_cluster_resolve(struct gang_cluster *cluster, const char *scheme, const char *authority,
                         struct gang_error *error)
{
    GANG_AUTO_FREE char *folder = gang_site_folder();
    if (!folder)
        return gang_fail_memory(error);
    json_auto_t *site = gang_site_read(folder, error);
    struct resolving at = {cluster, site, folder, .error = error};
    if (!site || read_settings(&at, scheme) < 0 || find_namenodes(&at, scheme, authority) < 0 ||
        add_second_guesses(&at) < 0)
        return -1;
    return find_token(&at);
}
