#include "wire/protocol.h"

#include "base/json.h"

#include <limits.h>

static void reject(struct gang_field_codec *codec, const char *key, const char *kind)
{
    if (codec->bad_key)
        return;
    codec->bad_key = key;
    codec->bad_kind = kind;
}

/* Takes over `value`, which is NULL if it could not be made. */
static void put(struct gang_field_codec *codec, const char *key, json_t *value)
{
    if (json_object_set_new_nocheck(codec->json, key, value) < 0)
        reject(codec, key, "");
}

/* The value under `key`, or NULL if there is none that `fits`. */
static json_t *get(struct gang_field_codec *codec, const char *key, bool is_optional,
                   bool (*fits)(const json_t *value), const char *kind)
{
    json_t *value = json_object_get(codec->json, key);
    if (is_optional && (!value || json_is_null(value)))
        return NULL;
    if (value && fits(value))
        return value;
    reject(codec, key, kind);
    return NULL;
}

static bool is_text(const json_t *value)
{
    return json_is_string(value);
}

static bool is_int64(const json_t *value)
{
    return json_is_integer(value);
}

static bool is_int(const json_t *value)
{
    json_int_t number = json_integer_value(value);
    return json_is_integer(value) && number >= INT_MIN && number <= INT_MAX;
}

static bool is_real(const json_t *value)
{
    return json_is_number(value);
}

static bool is_flag(const json_t *value)
{
    return json_is_boolean(value);
}

static bool is_array(const json_t *value)
{
    return json_is_array(value);
}

static bool is_object(const json_t *value)
{
    return json_is_object(value);
}

static bool is_any(const json_t *value)
{
    return true;
}

void gang_carry_text(struct gang_field_codec *codec, const char *key, bool is_optional,
                     const char **field)
{
    if (!codec->is_encoding)
        *field = json_string_value(get(codec, key, is_optional, is_text, "a string"));
    else if (*field)
        put(codec, key, gang_json_string(*field));
    else if (!is_optional)
        put(codec, key, json_string(""));
}

void gang_carry_int(struct gang_field_codec *codec, const char *key, bool is_optional, int *field)
{
    if (!codec->is_encoding)
        *field = (int)json_integer_value(get(codec, key, is_optional, is_int, "a 32-bit integer"));
    else if (*field || !is_optional)
        put(codec, key, json_integer(*field));
}

void gang_carry_int64(struct gang_field_codec *codec, const char *key, bool is_optional,
                      int64_t *field)
{
    if (!codec->is_encoding)
        *field = json_integer_value(get(codec, key, is_optional, is_int64, "an integer"));
    else if (*field || !is_optional)
        put(codec, key, json_integer(*field));
}

void gang_carry_real(struct gang_field_codec *codec, const char *key, bool is_optional,
                     double *field)
{
    if (!codec->is_encoding)
        *field = json_number_value(get(codec, key, is_optional, is_real, "a number"));
    else if (*field != 0 || !is_optional)
        put(codec, key, json_real(*field));
}

void gang_carry_flag(struct gang_field_codec *codec, const char *key, bool is_optional, bool *field)
{
    if (!codec->is_encoding)
        *field = get(codec, key, is_optional, is_flag, "true or false") == json_true();
    else if (*field || !is_optional)
        put(codec, key, json_boolean(*field));
}

static void put_json(struct gang_field_codec *codec, const char *key, bool is_optional,
                     json_t *value, json_t *(*make_empty)(void))
{
    if (value)
        put(codec, key, json_incref(value));
    else if (!is_optional)
        put(codec, key, make_empty());
}

void gang_carry_array(struct gang_field_codec *codec, const char *key, bool is_optional,
                      json_t **field)
{
    if (codec->is_encoding)
        put_json(codec, key, is_optional, *field, json_array);
    else
        *field = get(codec, key, is_optional, is_array, "an array");
}

void gang_carry_object(struct gang_field_codec *codec, const char *key, bool is_optional,
                       json_t **field)
{
    if (codec->is_encoding)
        put_json(codec, key, is_optional, *field, json_object);
    else
        *field = get(codec, key, is_optional, is_object, "an object");
}

void gang_carry_any(struct gang_field_codec *codec, const char *key, bool is_optional,
                    json_t **field)
{
    if (codec->is_encoding)
        put_json(codec, key, is_optional, *field, json_null);
    else
        *field = get(codec, key, is_optional, is_any, "present");
}

struct gang_field_codec gang_encoding_begin(const char *type)
{
    struct gang_field_codec codec = {.json = json_object(), .is_encoding = true};
    if (type)
        put(&codec, "type", json_string_nocheck(type));
    return codec;
}

json_t *gang_encoding_end(const struct gang_field_codec *codec)
{
    if (!codec->bad_key)
        return codec->json;
    json_decref(codec->json);
    return NULL;
}

int gang_decoding_end(const struct gang_field_codec *codec, const char *name,
                      struct gang_error *error)
{
    if (!codec->bad_key)
        return 0;
    if (!json_object_get(codec->json, codec->bad_key))
        return gang_fail(error, "the message \"%s\" lacks \"%s\"", name, codec->bad_key);
    return gang_fail(error, "in the message \"%s\", \"%s\" is not %s", name, codec->bad_key,
                     codec->bad_kind);
}
