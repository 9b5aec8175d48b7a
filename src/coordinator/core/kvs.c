#include "coordinator/core/kvs.h"

#include <string.h>

enum {
    MOST_AGREED_BYTES = 8 << 20
};

static json_t *list_hosts(const struct gang_core *core)
{
    json_t *hosts = json_array();
    for (int rank = 0; rank < core->size; rank++)
        json_array_append_new(hosts, json_pack("[ss]", gang_seat_host(core->by_rank[rank]),
                                               gang_seat_address(core, core->by_rank[rank])));
    return hosts;
}

/* The value that stands under the key, after any that the message offers; or NULL. */
static json_t *settle(struct gang_core *core, const struct gang_message_agree *message)
{
    json_t *standing = json_object_get(core->agreed, message->key);
    if (standing)
        return standing;
    /* Once the store is full it stays so, and all who ask are told the same. */
    if (core->agreed_bytes >= MOST_AGREED_BYTES)
        return json_false();
    if (!message->value)
        return NULL;
    if (!core->agreed)
        core->agreed = json_object();
    core->agreed_bytes +=
        strlen(message->key) + json_dumpb(message->value, NULL, 0, JSON_COMPACT | JSON_ENCODE_ANY);
    json_object_set(core->agreed, message->key, message->value);
    return message->value;
}

void gang_kvs_answer(struct gang_core *core, struct gang_seat *seat,
                     const struct gang_message_agree *message)
{
    json_t *value = settle(core, message);
    json_auto_t *hosts = value ? NULL : list_hosts(core);
    gang_seat_send(core, seat,
                   GANG_MESSAGE(agreed, .caller = message->caller, .value = value, .hosts = hosts));
}

void gang_kvs_restore(struct gang_core *core, json_t *agreed)
{
    const char *key;
    json_t *value;
    json_object_foreach(agreed, key, value)
        settle(core, &(struct gang_message_agree){.key = key, .value = value});
}

void gang_kvs_clear(struct gang_core *core)
{
    json_decref(core->agreed);
    core->agreed = NULL;
    core->agreed_bytes = 0;
}
