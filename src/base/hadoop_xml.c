#include "base/hadoop_xml.h"

#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"

#include <ctype.h>
#include <expat.h>
#include <fcntl.h>
#include <string.h>

enum {
    LARGEST_FILE = 4 << 20,
    LONGEST_VALUE = 1 << 20,
    MOST_EXPANDED = 16 << 20, /* of all values together */
    MOST_INCLUDES = 64,
    MOST_SUBSTITUTIONS = 20, /* as in Hadoop */
    READ_SIZE = 16 << 10,
};

enum part {
    NAME,
    VALUE,
    FINAL,
    PARTS
};

static const char *const part_names[PARTS] = {"name", "value", "final"};

struct reading {
    struct gang_hadoop_xml *settings;
    const char *path;
    XML_Parser parser;
    struct gang_buffer parts[PARTS]; /* of the property that is open */
    struct gang_buffer *text;        /* the one of them whose element is open */
    enum {
        NO_INCLUDE,
        INCLUDED, /* so its fallback is passed over */
        MISSING,  /* so it needs a fallback */
    } include;
    int skipped_depth;
    unsigned long line; /* of the property that is open */
    bool failed;
    struct gang_error *error;
};

static const char *trimmed(struct gang_buffer *text)
{
    while (text->size && isspace((unsigned char)text->data[text->size - 1]))
        text->size--;
    const char *start = gang_buffer_text(text);
    return start + strspn(start, " \t\r\n");
}

static const char *without_prefix(const char *element)
{
    const char *colon = strchr(element, ':');
    return colon ? colon + 1 : element;
}

static const char *attribute(const char **attributes, const char *name)
{
    for (; *attributes; attributes += 2)
        if (gang_text_is(attributes[0], name))
            return attributes[1];
    return "";
}

static void stop(struct reading *reading)
{
    reading->failed = true;
    XML_StopParser(reading->parser, XML_FALSE);
}

static void include(struct reading *reading, const char *href)
{
    struct gang_error *error = reading->error;
    const char *name = gang_text_starts(href, "file:") ? strchr(href, ':') + 1 : href;
    const char *slash = strrchr(reading->path, '/');
    int kept = name[0] == '/' || !slash ? 0 : (int)(slash + 1 - reading->path);
    GANG_AUTO_FREE char *path = gang_text_print("%.*s%s", kept, reading->path, name);
    int found = path ? 0 : gang_fail_memory(error);
    if (path && ++reading->settings->includes > MOST_INCLUDES)
        found = gang_fail_as(error, GANG_ERROR_STORAGE,
                             "%s: there are over %d includes; does a file include itself?",
                             reading->path, MOST_INCLUDES);
    else if (path)
        found = gang_hadoop_xml_read(reading->settings, path, error);
    if (found < 0)
        stop(reading);
    else if (!found)
        gang_fail_as(error, GANG_ERROR_STORAGE, "%s includes %s, which is not there", reading->path,
                     path);
    reading->include = found ? INCLUDED : MISSING;
}

static void on_start(void *context, const char *element, const char **attributes)
{
    struct reading *reading = context;
    element = without_prefix(element);
    if (reading->skipped_depth || reading->include == INCLUDED) {
        reading->skipped_depth++;
    } else if (gang_text_is(element, "include")) {
        include(reading, attribute(attributes, "href"));
    } else if (gang_text_is(element, "fallback")) {
        reading->include = NO_INCLUDE;
    }
    for (int part = 0; part < PARTS && !reading->skipped_depth; part++) {
        struct gang_buffer *text = &reading->parts[part];
        if (gang_text_is(element, "property")) {
            reading->line = XML_GetCurrentLineNumber(reading->parser);
            gang_buffer_clear(text);
            gang_buffer_print(text, "%s", attribute(attributes, part_names[part]));
        } else if (gang_text_is(element, part_names[part])) {
            gang_buffer_clear(reading->text = text);
        }
    }
}

static void on_text(void *context, const char *text, int length)
{
    struct reading *reading = context;
    if (reading->text)
        gang_buffer_append(reading->text, text, (size_t)length);
}

static void note_place(const struct reading *reading, const char *name)
{
    json_t *places = reading->settings->places;
    if (places && !json_object_get(places, name))
        json_object_set_new(places, name, json_array());
    GANG_AUTO_FREE char *place =
        places ? gang_text_print("%s:%lu", reading->path, reading->line) : NULL;
    if (place)
        json_array_append_new(json_object_get(places, name), gang_json_string(place));
}

static void on_end(void *context, const char *element)
{
    struct reading *reading = context;
    struct gang_hadoop_xml *settings = reading->settings;
    element = without_prefix(element);
    reading->text = NULL;
    if (reading->skipped_depth) {
        reading->skipped_depth--;
    } else if (gang_text_is(element, "include")) {
        if (reading->include == MISSING)
            stop(reading);
        reading->include = NO_INCLUDE;
    } else if (gang_text_is(element, "property")) {
        const char *name = trimmed(&reading->parts[NAME]);
        note_place(reading, name);
        if (!json_object_get(settings->finals, name))
            json_object_set_new(settings->values, name,
                                json_string(trimmed(&reading->parts[VALUE])));
        if (gang_text_is(trimmed(&reading->parts[FINAL]), "true"))
            json_object_set_new(settings->finals, name, json_true());
    }
}

static int feed(struct reading *reading, int fd)
{
    const char *path = reading->path;
    XML_Parser parser = reading->parser;
    XML_SetUserData(parser, reading);
    XML_SetElementHandler(parser, on_start, on_end);
    XML_SetCharacterDataHandler(parser, on_text);
    for (ssize_t got = 1, total = 0; got > 0; total += got) {
        void *room = XML_GetBuffer(parser, READ_SIZE);
        errno = EFBIG;
        if (!room || total > LARGEST_FILE || (got = read(fd, room, READ_SIZE)) < 0)
            return gang_fail_errno(reading->error, "cannot read %s", path);
        if (XML_ParseBuffer(parser, (int)got, got == 0) == XML_STATUS_OK)
            continue;
        if (reading->failed)
            return -1;
        return gang_fail_as(reading->error, GANG_ERROR_STORAGE, "%s:%lu: %s", path,
                            XML_GetCurrentLineNumber(parser),
                            XML_ErrorString(XML_GetErrorCode(parser)));
    }
    return 1;
}

int gang_hadoop_xml_read(struct gang_hadoop_xml *settings, const char *path,
                         struct gang_error *error)
{
    GANG_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT ? 0 : gang_fail_errno(error, "cannot read %s", path);
    struct reading reading = {settings, path, XML_ParserCreate(NULL), .error = error};
    int result = reading.parser ? feed(&reading, fd) : gang_fail_memory(error);
    XML_ParserFree(reading.parser);
    for (int part = 0; part < PARTS; part++)
        gang_buffer_free(&reading.parts[part]);
    return result;
}

/* ${env.NAME}, ${env.NAME-if unset}, ${env.NAME:-if unset or empty}, or another key. */
static const char *look_up(const json_t *values, char *variable, const char *user)
{
    if (gang_text_is(variable, "user.name"))
        return user;
    if (!gang_text_starts(variable, "env."))
        return json_string_value(json_object_get(values, variable));
    char *dash = strchr(variable, '-');
    bool also_if_empty = dash && dash[-1] == ':';
    if (dash)
        dash[also_if_empty ? -1 : 0] = '\0';
    const char *value = getenv(variable + strlen("env."));
    return dash && (!value || (also_if_empty && !*value)) ? dash + 1 : value;
}

/* Fills in the first innermost variable. Returns a new string, or NULL if it cannot. */
static char *substitute(const json_t *values, const char *text, const char *user)
{
    for (const char *open = text; (open = strstr(open, "${")); open += 2) {
        size_t length = strcspn(open + 2, "$} ");
        if (open[2 + length] != '}')
            continue;
        GANG_AUTO_FREE char *variable = strndup(open + 2, length);
        const char *value = variable ? look_up(values, variable, user) : NULL;
        if (value && strlen(value) + strlen(text) <= LONGEST_VALUE)
            return gang_text_print("%.*s%s%s", (int)(open - text), text, value, open + length + 3);
    }
    return NULL;
}

json_t *gang_hadoop_xml_expand(json_t *values, const char *user, struct gang_error *error)
{
    json_auto_t *expanded = json_object();
    size_t total = 0;
    const char *key;
    json_t *value;
    json_object_foreach(values, key, value) {
        json_object_set(expanded, key, value);
        for (int i = 0; i < MOST_SUBSTITUTIONS; i++) {
            GANG_AUTO_FREE char *next = substitute(values, gang_json_text(expanded, key), user);
            if (!next)
                break;
            json_object_set_new(expanded, key, gang_json_string(next));
        }
        total += strlen(gang_json_text(expanded, key));
        if (total > MOST_EXPANDED) {
            gang_fail_as(error, GANG_ERROR_STORAGE,
                         "with their ${variables} filled in, the values come to more than %d MiB, "
                         "which is the limit",
                         MOST_EXPANDED >> 20);
            return NULL;
        }
    }
    if (!expanded)
        gang_fail_memory(error);
    return json_incref(expanded);
}
