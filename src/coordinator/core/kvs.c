/* The coordinator's side of task/kvs.h. */
#include "coordinator/core/state.h"

#include "base/json.h"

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

void gang_kvs_answer(struct gang_core *core, struct gang_seat *seat, json_t *message)
{
    const char *key = gang_json_text(message, "key");
    json_t *value = json_object_get(core->agreed, key);
    /* Once it is full it stays so, and all who ask are told the same. */
    if (!value && core->agreed_bytes >= MOST_AGREED_BYTES)
        value = json_false();
    if (!value && (value = json_object_get(message, "value"))) {
        core->agreed = core->agreed ? core->agreed : json_object();
        core->agreed_bytes += json_dumpb(message, NULL, 0, JSON_COMPACT);
        json_object_set(core->agreed, key, value);
    }
    gang_seat_send(core, seat,
                   json_pack("{ss sO* sO* so*}", "type", "agreed", "caller",
                             json_object_get(message, "caller"), "value", value, "hosts",
                             value ? NULL : list_hosts(core)));
}

void gang_kvs_clear(struct gang_core *core)
{
    json_decref(core->agreed);
    core->agreed = NULL;
    core->agreed_bytes = 0;
}
