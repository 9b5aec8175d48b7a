/* Every member of a job, a role and a sweep, in one table each. The tables drive both forms of a
 * job as JSON: the whole job for a coordinator (serialize.c), and its description for people and
 * for the journal (describe.c). */
#pragma once

#include <jansson.h>
#include <stddef.h>

enum gang_member_type {
    GANG_MEMBER_INT,
    GANG_MEMBER_INT64,
    GANG_MEMBER_DOUBLE,
    GANG_MEMBER_BOOL,
    GANG_MEMBER_TEXT, /* a char * that the struct owns, or NULL */
    GANG_MEMBER_JSON, /* a json_t * that the struct owns, or NULL */
    GANG_MEMBER_ROLES,
    GANG_MEMBER_SWEEP,
    GANG_MEMBER_UNSENT, /* is in neither form */
};

/* How the description shows a member. */
enum gang_member_view {
    GANG_VIEW_PLAIN,      /* as it is; null for NULL */
    GANG_VIEW_IF_SET,     /* as it is, but left out when NULL or false */
    GANG_VIEW_POSITIVE,   /* a number; null for 0, which means that it was not given */
    GANG_VIEW_COUNT,      /* a number; 0 for GANG_UNSET */
    GANG_VIEW_BOOLEAN,    /* an int, as true or false */
    GANG_VIEW_SECONDS,    /* milliseconds, as seconds; null for 0 */
    GANG_VIEW_CHOICE,     /* an enum or a bool, by its name in `choices` */
    GANG_VIEW_NAMES_ONLY, /* an object, as the list of its keys, since its values may be secret */
    GANG_VIEW_REDACTED,   /* a URL, without its credentials; left out when NULL */
    GANG_VIEW_TRIALS,     /* a sweep's trials, without what only the coordinator needs */
};

/* A table of these ends with one whose name is NULL. */
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the tables read best in this order */
struct gang_member {
    const char *name; /* as in C, such as "program.env"; also its key in the serialized job */
    size_t offset, size;
    enum gang_member_type type;
    /* Its key in the description, which journals keep, so it must never change. A dot leads into an
     * object. NULL for a member that is not described. */
    const char *described_as;
    enum gang_member_view view;
    const char *const *choices;
};

extern const struct gang_member gang_job_members[];
extern const struct gang_member gang_role_members[];
extern const struct gang_member gang_sweep_members[];

/* A new reference to the value of a member of `owner`. It is JSON's null for NULL, and for the
 * roles and the sweep, which the caller walks with their own tables. */
json_t *gang_member_value(const struct gang_member *member, const void *owner);
