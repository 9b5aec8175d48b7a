/* Declares the protocol GANG_PROTOCOL from GANG_PROTOCOL_TABLE, and undefines both.
 * See wire/protocol.h. */
#include "wire/protocol.h"

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and declarations */

/* A struct and its two functions, for each entry. */
#define FIELD(kind, name) gang_field_##kind name;
#define OPTIONAL(kind, name) gang_field_##kind name;
#define EMBED(name) struct GANG_PROTOCOL_NAME(_##name) name;
#define MESSAGE(type, name, fields) STRUCT(name, fields)
#define STRUCT(name, fields)                                                                       \
    struct GANG_PROTOCOL_NAME(_##name) {                                                           \
        json_t *json;                                                                              \
        fields                                                                                     \
    };                                                                                             \
    json_t *GANG_PROTOCOL_NAME(_encode_##name)(struct GANG_PROTOCOL_NAME(_##name) self);           \
    int GANG_PROTOCOL_NAME(_decode_##name)(json_t *json, struct GANG_PROTOCOL_NAME(_##name) *self, \
                                           struct gang_error *error);
#include GANG_PROTOCOL_TABLE
#undef FIELD
#undef OPTIONAL
#undef EMBED
#undef MESSAGE
#undef STRUCT

#define STRUCT(name, fields)

enum GANG_PROTOCOL_NAME(_type) {
    GANG_PROTOCOL_NAME(_no_type) = GANG_NO_MESSAGE,
#define MESSAGE(type, name, fields) type,
#include GANG_PROTOCOL_TABLE
#undef MESSAGE
};

struct GANG_PROTOCOL {
    enum GANG_PROTOCOL_NAME(_type) type;
    json_t *json;
    union {
#define MESSAGE(type, name, fields) struct GANG_PROTOCOL_NAME(_##name) name;
#include GANG_PROTOCOL_TABLE
#undef MESSAGE
    };
};

/* Fails on a type that the table lacks, and on a field that is missing or of another kind. */
int GANG_PROTOCOL_NAME(_decode)(json_t *json, struct GANG_PROTOCOL *message,
                                struct gang_error *error);

/* NOLINTEND(bugprone-macro-parentheses) */
/* clang-format on */

#undef STRUCT
#undef GANG_PROTOCOL
#undef GANG_PROTOCOL_TABLE
