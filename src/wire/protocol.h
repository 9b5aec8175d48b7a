/* Typed messages. A protocol is a table in a .def file, which names each message and its fields:
 *
 *     MESSAGE(GANG_MESSAGE_STOP, stop,
 *         FIELD(int64, grace_ms)
 *         OPTIONAL(text, reason))
 *
 * On the wire that is {"type": "stop", "grace_ms": 5000}. In C it is a struct, so a misspelt type
 * or field does not compile:
 *
 *     json_t *head = GANG_ENCODE(gang_message, stop, .grace_ms = 5000);
 *
 *     struct gang_message message;
 *     if (gang_message_decode(head, &message, error) < 0)
 *         return -1;
 *     if (message.type == GANG_MESSAGE_STOP)
 *         stop_task(message.stop.grace_ms);
 *
 * A table may hold:
 *
 *     MESSAGE(TYPE, name, fields)  a message, whose "type" on the wire is `name`
 *     STRUCT(name, fields)         a group of fields that is not a message by itself
 *     FIELD(kind, name)            a field that decoding insists on
 *     OPTIONAL(kind, name)         a field that is not sent when it is 0, false or NULL, and that
 *                                  reads as that when it is absent or null
 *     EMBED(name)                  a member that is an earlier STRUCT. On the wire, its fields
 *                                  stand among the others
 *
 * The kinds are the gang_field_* types below. A FIELD that is NULL is sent as an empty one of its
 * kind. Decoding ignores keys that the table lacks, so that a later release may add some.
 *
 * The structs own nothing. A decoded one borrows from its member `json`, the object that it was
 * decoded from: to keep the struct, keep a reference to that.
 *
 * To make a protocol, define GANG_PROTOCOL as the prefix P of its names and GANG_PROTOCOL_TABLE as
 * its table. Then include wire/protocol_declare.inc in a header, and wire/protocol_define.inc in
 * one source file, as wire/messages.h and wire/messages.c do. That gives:
 *
 *     struct P_name    for each MESSAGE and STRUCT, with P_encode_name and P_decode_name
 *     enum P_type      the TYPEs, none of which is GANG_NO_MESSAGE
 *     struct P         any message: its `type`, its `json`, and a union of the structs
 *     P_decode         for a message of any type
 */
#pragma once

#include "base/error.h"

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* A new object, or NULL if memory has run out. The arguments are designated initializers. */
#define GANG_ENCODE(protocol, name, ...)                                                           \
    protocol##_encode_##name((struct protocol##_##name){__VA_ARGS__})

#define GANG_NO_MESSAGE 0

typedef const char *gang_field_text; /* bytes that are not UTF-8 are sent as "?" */
typedef int gang_field_int;
typedef int64_t gang_field_int64;
typedef double gang_field_real;
typedef bool gang_field_flag;
typedef json_t *gang_field_array;
typedef json_t *gang_field_object;
typedef json_t *gang_field_any;

/* The rest is for the generated code. */

#define GANG_PASTE(left, right) left##right
#define GANG_EXPAND_AND_PASTE(left, right) GANG_PASTE(left, right)
#define GANG_PROTOCOL_NAME(suffix) GANG_EXPAND_AND_PASTE(GANG_PROTOCOL, suffix)

/* Carries a struct's fields into a JSON object, or out of one. */
struct gang_field_codec {
    json_t *json;
    bool is_encoding;
    const char *bad_key; /* the first field that could not be carried, or NULL */
    const char *bad_kind;
};

/* `type` is NULL for a STRUCT. */
struct gang_field_codec gang_encoding_begin(const char *type);
json_t *gang_encoding_end(const struct gang_field_codec *codec);
int gang_decoding_end(const struct gang_field_codec *codec, const char *name,
                      struct gang_error *error);

#define GANG_CARRIER(kind)                                                                         \
    void gang_carry_##kind(struct gang_field_codec *codec, const char *key, bool is_optional,      \
                           gang_field_##kind *field)

GANG_CARRIER(text);
GANG_CARRIER(int);
GANG_CARRIER(int64);
GANG_CARRIER(real);
GANG_CARRIER(flag);
GANG_CARRIER(array);
GANG_CARRIER(object);
GANG_CARRIER(any);
