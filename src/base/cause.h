/* Why a slot, a task or a run has ended, for programs. A sentence for people goes beside it, and
 * nothing is decided from that sentence's wording. */
#pragma once

#include <jansson.h>

enum gang_cause {
    GANG_CAUSE_OTHER, /* also an end in good order */
    GANG_CAUSE_PREEMPTED,
    GANG_CAUSE_OUT_OF_MEMORY,
    GANG_CAUSE_STALLED,
    GANG_CAUSE_UNREACHABLE, /* a host could not reach its peers or the coordinator */
};

/* The name that messages and the journal have as "cause_code"; NULL for GANG_CAUSE_OTHER. */
const char *gang_cause_name(enum gang_cause cause);

/* GANG_CAUSE_OTHER for NULL, and for a name that is not known. */
enum gang_cause gang_cause_named(const char *name);

/* The "cause_code" of a journal's event, which is left out for GANG_CAUSE_OTHER. */
void gang_cause_set(json_t *event, enum gang_cause cause);
enum gang_cause gang_cause_of(const json_t *event);
