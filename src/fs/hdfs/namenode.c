#include "fs/hdfs/namenode.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"

#include <string.h>

#define BEAN "/jmx?qry=Hadoop:service=NameNode,name="
#define ATTRIBUTE "/jmx?get=Hadoop:service=NameNode,name="

enum {
    OK = 200,
    NOT_ACTIVE = 405,
    FIRST_SERVER_ERROR = 500,
    /* Less than it takes to turn an active NameNode into an observer, and write through another. */
    ACTIVE_FOR_MS = 1000,
};

/* Returns the status, or -1. *bean is the first of the answer's beans, new; or NULL. */
static int get(const struct gang_cluster *cluster, const struct gang_namenode *namenode,
               struct gang_http *http, const char *page, json_t **bean, struct gang_error *error)
{
    GANG_AUTO_BUFFER struct gang_buffer body = {0};
    GANG_AUTO_FREE char *url =
        gang_text_print("http%s://%s%s", cluster->uses_tls ? "s" : "", namenode->address, page);
    if (!url)
        return gang_fail_memory(error);
    const struct gang_http_request request = {"GET", url, .negotiates = cluster->uses_kerberos,
                                              .timeout_ms = cluster->timeout_ms};
    if (gang_http_begin(http, &request, error) < 0)
        return -1;
    int status = gang_http_answer(http, error);
    if (status < 0 || gang_http_receive_all(http, &body, error) < 0)
        return -1;
    if (bean && body.size) {
        json_auto_t *answer = json_loadb(body.data, body.size, 0, NULL);
        *bean = json_incref(json_array_get(json_object_get(answer, "beans"), 0));
    }
    return status;
}

static const char *port_of(const char *address)
{
    const char *colon = strrchr(address, ':');
    return colon ? colon + 1 : "";
}

int gang_namenode_confirm(const struct gang_cluster *cluster, struct gang_namenode *namenode,
                          struct gang_http *http, struct gang_error *error)
{
    if (!namenode->is_guess)
        return 1;
    json_auto_t *bean = NULL;
    if (get(cluster, namenode, http, BEAN "NameNodeStatus", &bean, error) < 0)
        return -1;
    const char *served = gang_json_text(bean, "HostAndPort");
    const char *wanted = namenode->rpc_address;
    if (*served && !gang_text_is(port_of(served), port_of(wanted))) {
        gang_fail_as(error, GANG_ERROR_STORAGE, "it serves %s, not %s", served, wanted);
        return 0;
    }
    if (!*served && !namenode->is_customary) {
        gang_fail_as(error, GANG_ERROR_STORAGE, "its /jmx does not say that it serves %s", wanted);
        return 0;
    }
    namenode->is_guess = false;
    return 1;
}

int gang_namenode_is_active(const struct gang_cluster *cluster, struct gang_namenode *namenode,
                            struct gang_http *http, struct gang_error *error)
{
    int64_t now = gang_now_ms();
    if (now < namenode->active_until_ms)
        return 1;
    int status = get(cluster, namenode, http, "/isActive", NULL, error);
    if (status < 0)
        return -1;
    if (status == NOT_ACTIVE)
        return 0;
    if (status != OK) { /* a release from before that page */
        json_auto_t *bean = NULL;
        if (get(cluster, namenode, http, BEAN "NameNodeStatus", &bean, error) < 0)
            return -1;
        if (gang_text_is(gang_json_text(bean, "State"), "observer"))
            return 0;
    }
    if (status < FIRST_SERVER_ERROR) /* else it may still be starting */
        namenode->active_until_ms = now + ACTIVE_FOR_MS;
    return 1;
}

/* A new object from each live DataNode's name to its address. */
static json_t *ask_for_datanodes(struct gang_cluster *cluster)
{
    struct gang_error ignored;
    json_auto_t *bean = NULL;
    struct gang_http *http = gang_cluster_borrow(cluster, &ignored);
    if (!http)
        return NULL;
    get(cluster, &cluster->namenodes[cluster->active], http, ATTRIBUTE "NameNodeInfo::LiveNodes",
        &bean, &ignored);
    gang_cluster_give_back(cluster, http);

    json_auto_t *live = json_loads(gang_json_text(bean, "LiveNodes"), 0, NULL);
    json_t *addresses = json_object();
    const char *name;
    json_t *facts;
    json_object_foreach(live, name, facts) {
        const char *endpoint = gang_json_text(facts, "xferaddr");
        json_object_setn_new(addresses, name, strcspn(name, ":"),
                             json_stringn(endpoint, strcspn(endpoint, ":")));
    }
    return addresses;
}

bool gang_namenode_find_datanode(struct gang_cluster *cluster, const char *datanode,
                                 char address[NI_MAXHOST])
{
    char name[NI_MAXHOST];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(datanode, ":"), datanode);
    memcpy(address, name, sizeof name);
    if (gang_cluster_recall_address(cluster, name, address, NI_MAXHOST))
        return true;
    struct addrinfo *found = NULL;
    if (getaddrinfo(name, NULL, &(struct addrinfo){.ai_family = AF_INET}, &found) == 0) {
        getnameinfo(found->ai_addr, found->ai_addrlen, address, NI_MAXHOST, NULL, 0,
                    NI_NUMERICHOST);
        freeaddrinfo(found);
        return false;
    }
    if (cluster->uses_host_names)
        return false;
    gang_cluster_keep_addresses(cluster, ask_for_datanodes(cluster));
    return gang_cluster_recall_address(cluster, name, address, NI_MAXHOST);
}
