#include "base/cause.h"

#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"

static const char key[] = "cause_code";

static const char *const names[] = {
    [GANG_CAUSE_PREEMPTED] = "preempted",
    [GANG_CAUSE_OUT_OF_MEMORY] = "out_of_memory",
    [GANG_CAUSE_STALLED] = "stalled",
    [GANG_CAUSE_UNREACHABLE] = "unreachable",
};

const char *gang_cause_name(enum gang_cause cause)
{
    return names[cause];
}

enum gang_cause gang_cause_named(const char *name)
{
    for (size_t i = 0; name && i < GANG_COUNT(names); i++)
        if (names[i] && gang_text_is(names[i], name))
            return (enum gang_cause)i;
    return GANG_CAUSE_OTHER;
}

void gang_cause_set(json_t *event, enum gang_cause cause)
{
    if (cause != GANG_CAUSE_OTHER)
        json_object_set_new(event, key, json_string(names[cause]));
}

enum gang_cause gang_cause_of(const json_t *event)
{
    return gang_cause_named(gang_json_text(event, key));
}
