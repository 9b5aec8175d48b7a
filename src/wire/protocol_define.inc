/* Defines the functions that wire/protocol_declare.inc has declared. See wire/protocol.h. */
#include "base/json.h"
#include "base/text.h"

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and statements */

/* One function carries an entry's fields in both directions, so the two cannot disagree. */
#define FIELD(kind, name) gang_carry_##kind(codec, #name, false, &self->name);
#define OPTIONAL(kind, name) gang_carry_##kind(codec, #name, true, &self->name);
#define EMBED(name) carry_##name(codec, &self->name);
#define MESSAGE(type, name, fields) FUNCTIONS(#name, name, fields)
#define STRUCT(name, fields) FUNCTIONS(NULL, name, fields)
#define FUNCTIONS(wire_type, name, fields)                                                         \
    static void carry_##name(struct gang_field_codec *codec,                                       \
                             struct GANG_PROTOCOL_NAME(_##name) *self)                             \
    {                                                                                              \
        self->json = codec->json;                                                                  \
        fields                                                                                     \
    }                                                                                              \
    json_t *GANG_PROTOCOL_NAME(_encode_##name)(struct GANG_PROTOCOL_NAME(_##name) self)            \
    {                                                                                              \
        struct gang_field_codec codec = gang_encoding_begin(wire_type);                            \
        carry_##name(&codec, &self);                                                               \
        return gang_encoding_end(&codec);                                                          \
    }                                                                                              \
    int GANG_PROTOCOL_NAME(_decode_##name)(json_t *json, struct GANG_PROTOCOL_NAME(_##name) *self, \
                                           struct gang_error *error)                               \
    {                                                                                              \
        struct gang_field_codec codec = {.json = json};                                            \
        carry_##name(&codec, self);                                                                \
        return gang_decoding_end(&codec, #name, error);                                            \
    }
#include GANG_PROTOCOL_TABLE
#undef MESSAGE
#undef STRUCT

int GANG_PROTOCOL_NAME(_decode)(json_t *json, struct GANG_PROTOCOL *message,
                                struct gang_error *error)
{
    const char *wire_type = gang_json_text(json, "type");
    *message = (struct GANG_PROTOCOL){.json = json};
#define STRUCT(name, fields)
#define MESSAGE(its_type, name, fields)                                                            \
    if (gang_text_is(wire_type, #name)) {                                                          \
        if (GANG_PROTOCOL_NAME(_decode_##name)(json, &message->name, error) < 0)                   \
            return -1;                                                                             \
        message->type = its_type;                                                                  \
        return 0;                                                                                  \
    }
#include GANG_PROTOCOL_TABLE
    return gang_fail(error, "no message has the type \"%.60s\"", wire_type);
}

/* NOLINTEND(bugprone-macro-parentheses) */
/* clang-format on */
