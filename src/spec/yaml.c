#include "spec/yaml.h"

#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"

#include <string.h>
#include <yaml.h>

/* How much a part of the file holds, with its aliases expanded. */
struct weight {
    size_t nodes, bytes;
};

struct owned_node {
    struct gang_node node;
    struct weight weight;
    int height; /* how many levels it has below itself */
};

struct gang_yaml {
    struct gang_node **nodes; /* every node once, though an alias may put it in many places */
    size_t count;
};

struct parser {
    yaml_parser_t state;
    struct gang_yaml *yaml;
    json_t *anchors;      /* each an index into yaml->nodes */
    struct weight weight; /* of all that has been read */
    const char *source;
    const char *bytes;
    size_t size;
    struct gang_error *error;
};

/* What to try, by a phrase of libyaml's message. */
static const struct {
    const char *phrase;
    const char *fix;
} fixes[] = {
    {"UTF-8", "save the file as UTF-8"},
    {"UTF-16", "save the file as UTF-8"},
    {"Unicode", "save the file as UTF-8"},
    {"control characters", "a job file is plain text; save it as UTF-8"},
    {"mapping values are not allowed",
     "check the indentation, and quote a value that holds \": \""},
    {"cannot start any token", "quote the value"},
    {"escape", "use single quotes around text with backslashes"},
    {"end of stream", "close the quote"},
    {"',' or ']'", "close the [ with ], and quote an item that holds brackets, braces or \": \""},
    {"',' or '}'", "close the { with }, and quote a value that holds brackets, braces or \": \""},
    {"expected ':'", "write \"key: value\", with a space after the colon"},
    {"", "check the indentation and the quotes"},
};

/* A fix for what editors and web pages put into a line unseen, or NULL. */
static const char *inspect_line(const struct parser *parser, size_t line)
{
    const char *start = parser->bytes;
    const char *end = parser->bytes + parser->size;
    for (; line > 0 && start < end; start++)
        line -= *start == '\n';
    const char *newline = memchr(start, '\n', (size_t)(end - start));
    GANG_AUTO_FREE char *text =
        gang_format("%.*s", (int)((newline ? newline : end) - start), start);
    if (text[strspn(text, " ")] == '\t')
        return "indent with spaces, not tabs";
    if (gang_text_starts(text, "```"))
        return "remove the ``` lines, which are Markdown's";
    if (strstr(text, GANG_NO_BREAK_SPACE))
        return "replace the no-break space here or just above with a plain one";
    return NULL;
}

static int fail_syntax(struct parser *parser)
{
    const yaml_parser_t *state = &parser->state;
    const char *problem = state->problem ? state->problem : "out of memory";
    size_t line = state->problem_mark.line;
    if (state->error == YAML_READER_ERROR)
        for (size_t at = 0; at < state->problem_offset && at < parser->size; at++)
            line += parser->bytes[at] == '\n';

    size_t match = 0;
    while (!strstr(problem, fixes[match].phrase))
        match++;
    const char *fix = inspect_line(parser, line);
    if (!fix && line > 0)
        fix = inspect_line(parser, line - 1);
    fix = fix ? fix : fixes[match].fix;
    if (state->context && state->context_mark.line != line)
        return gang_fail(parser->error, "%s:%zu: not valid YAML: %s, %s from line %zu; %s",
                         parser->source, line + 1, problem, state->context,
                         state->context_mark.line + 1, fix);
    return gang_fail(parser->error, "%s:%zu: not valid YAML: %s; %s", parser->source, line + 1,
                     problem, fix);
}

#define fail_at(parser, line, format, ...)                                                         \
    gang_fail((parser)->error, "%s:%d: " format, (parser)->source, (line), __VA_ARGS__)

static struct gang_node *add_node(struct gang_yaml *yaml, enum gang_node_kind kind, int line,
                                  const char *text)
{
    struct owned_node *owned = gang_allocate(1, sizeof *owned);
    owned->node = (struct gang_node){.kind = kind, .line = line, .text = gang_format("%s", text)};
    yaml->nodes = gang_grow(yaml->nodes, yaml->count, sizeof *yaml->nodes);
    yaml->nodes[yaml->count++] = &owned->node;
    return &owned->node;
}

static void add_item(struct gang_node *parent, struct gang_node *item)
{
    parent->items = gang_grow(parent->items, parent->count, sizeof *parent->items);
    parent->items[parent->count++] = item;
}

/* Copies in the entries of `from`, a map or a list of maps, whose keys are not `seen`. */
static int merge(struct parser *parser, struct gang_node *map, const struct gang_node *from,
                 json_t *seen)
{
    if (from->kind == GANG_NODE_LIST) {
        for (size_t i = 0; i < from->count; i++)
            if (merge(parser, map, from->items[i], seen) < 0)
                return -1;
        return 0;
    }
    if (from->kind != GANG_NODE_MAP)
        return fail_at(parser, from->line, "%s", "<< takes a mapping, such as an *alias to one");
    for (size_t i = 0; i < from->count; i += 2) {
        if (json_object_get(seen, from->items[i]->text))
            continue;
        json_object_set_new(seen, from->items[i]->text, json_true());
        add_item(map, from->items[i]);
        add_item(map, from->items[i + 1]);
    }
    return 0;
}

static int finish_map(struct parser *parser, struct gang_node *map)
{
    json_auto_t *seen = json_object();
    const struct gang_node *merged = NULL;
    size_t kept = 0;
    for (size_t i = 0; i < map->count; i += 2) {
        struct gang_node *key = map->items[i];
        if (key->kind > GANG_NODE_TEXT)
            return gang_fail_as(
                parser->error, GANG_ERROR_DATA,
                "%s:%d: a key must be a word; if this is a template's {{ ... }}, fill it in",
                parser->source, key->line);
        int first = gang_json_int_or(seen, key->text, 0);
        if (first)
            return fail_at(parser, key->line, "\"%s\" is already set on line %d; remove one",
                           key->text, first);
        json_object_set_new(seen, key->text, json_integer(key->line));
        if (gang_text_is(key->text, "<<")) {
            merged = map->items[i + 1];
            continue;
        }
        map->items[kept++] = key;
        map->items[kept++] = map->items[i + 1];
    }
    map->count = kept;
    return merged ? merge(parser, map, merged, seen) : 0;
}

static int read_items(struct parser *parser, struct gang_node *parent, int depth);

static int read_scalar(struct parser *parser, const yaml_event_t *event, struct gang_node *node)
{
    const char *text = (const char *)event->data.scalar.value;
    if (strlen(text) != event->data.scalar.length)
        return fail_at(parser, node->line, "%s", "text cannot hold a NUL character; remove it");
    gang_set_text(&node->text, text);
    parser->weight.bytes += event->data.scalar.length;
    node->is_plain = event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE && !event->data.scalar.tag;
    if (event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
        (!*text || gang_text_is(text, "~") || strcasecmp(text, "null") == 0))
        node->kind = GANG_NODE_NULL;
    return 0;
}

static int check_depth(struct parser *parser, int line, int depth)
{
    if (depth > GANG_YAML_MAX_DEPTH)
        return fail_at(parser, line, "nested more than %d deep, which is the limit",
                       GANG_YAML_MAX_DEPTH);
    return 0;
}

static int check_weight(struct parser *parser, int line)
{
    if (parser->weight.nodes > GANG_YAML_MAX_NODES)
        return fail_at(parser, line, "the file expands to more than %d values, which is the limit",
                       GANG_YAML_MAX_NODES);
    if (parser->weight.bytes > GANG_YAML_MAX_BYTES)
        return fail_at(parser, line,
                       "with its aliases, the file expands to more than %s, which is the limit",
                       gang_size_label(GANG_YAML_MAX_BYTES).text);
    return 0;
}

static int read_alias(struct parser *parser, const char *name, struct gang_node *parent, int line,
                      int depth)
{
    int index = gang_json_int_or(parser->anchors, name, -1);
    if (index < 0)
        return fail_at(parser, line, "*%s names no &anchor above it; quote it if it is text", name);
    struct owned_node *owned = (struct owned_node *)parser->yaml->nodes[index];
    add_item(parent, &owned->node);
    parser->weight.nodes += owned->weight.nodes;
    parser->weight.bytes += owned->weight.bytes;
    return check_depth(parser, line, depth + owned->height);
}

/* Once all of a node has been read. `before` is the parser's weight at its start. */
static void weigh(const struct parser *parser, struct gang_node *node, struct weight before)
{
    struct owned_node *owned = (struct owned_node *)node;
    owned->weight =
        (struct weight){parser->weight.nodes - before.nodes, parser->weight.bytes - before.bytes};
    for (size_t i = 0; i < node->count; i++)
        owned->height = GANG_MAX(owned->height, ((struct owned_node *)node->items[i])->height + 1);
}

/* Reads the node that `event` starts, and adds it to `parent`. */
static int read_node(struct parser *parser, const yaml_event_t *event, struct gang_node *parent,
                     int depth)
{
    int line = (int)event->start_mark.line + 1;
    if (check_depth(parser, line, depth) < 0)
        return -1;
    if (event->type == YAML_ALIAS_EVENT)
        return read_alias(parser, (const char *)event->data.alias.anchor, parent, line, depth);

    bool scalar = event->type == YAML_SCALAR_EVENT;
    bool map = event->type == YAML_MAPPING_START_EVENT;
    enum gang_node_kind kind = map ? GANG_NODE_MAP : GANG_NODE_LIST;
    size_t index = parser->yaml->count;
    struct weight before = parser->weight;
    parser->weight.nodes++;
    struct gang_node *node = add_node(parser->yaml, scalar ? GANG_NODE_TEXT : kind, line, "");
    add_item(parent, node);
    if ((scalar ? read_scalar(parser, event, node) : read_items(parser, node, depth + 1)) < 0 ||
        (map && finish_map(parser, node) < 0))
        return -1;
    weigh(parser, node, before);

    /* The events of all three kinds start with their anchor and their tag. */
    const char *anchor = (const char *)event->data.scalar.anchor;
    const char *tag = (const char *)event->data.scalar.tag;
    if (tag && !gang_text_starts(tag, "tag:yaml.org,2002:"))
        return fail_at(parser, line, "the tag %s has no meaning here; quote it if it is text", tag);
    if (anchor)
        json_object_set_new(parser->anchors, anchor, json_integer((json_int_t)index));
    return 0;
}

/* Reads nodes into `parent` until it ends. */
static int read_items(struct parser *parser, struct gang_node *parent, int depth)
{
    for (;;) {
        __attribute__((cleanup(yaml_event_delete))) yaml_event_t event;
        if (!yaml_parser_parse(&parser->state, &event))
            return fail_syntax(parser);
        switch (event.type) {
        case YAML_STREAM_START_EVENT:
        case YAML_DOCUMENT_START_EVENT:
            break;
        case YAML_DOCUMENT_END_EVENT:
            if (parent->count && parent->items[parent->count - 1]->kind == GANG_NODE_NULL)
                parent->count--;
            break;
        case YAML_ALIAS_EVENT:
        case YAML_SCALAR_EVENT:
        case YAML_SEQUENCE_START_EVENT:
        case YAML_MAPPING_START_EVENT:
            if (read_node(parser, &event, parent, depth) < 0)
                return -1;
            break;
        default:
            return 0;
        }
        if (check_weight(parser, (int)event.start_mark.line + 1) < 0)
            return -1;
    }
}

struct gang_yaml *gang_yaml_parse(const char *source, const char *bytes, size_t size,
                                  struct gang_error *error)
{
    json_auto_t *anchors = json_object();
    struct parser parser = {.yaml = gang_allocate(1, sizeof *parser.yaml),
                            .anchors = anchors,
                            .source = source,
                            .bytes = bytes,
                            .size = size,
                            .error = error};
    gang_must(yaml_parser_initialize(&parser.state) ? &parser : NULL);
    yaml_parser_set_input_string(&parser.state, (const unsigned char *)bytes, size);
    int result = read_items(&parser, add_node(parser.yaml, GANG_NODE_LIST, 1, ""), 0);
    yaml_parser_delete(&parser.state);
    if (result == 0)
        return parser.yaml;
    gang_yaml_destroy(parser.yaml);
    return NULL;
}

const struct gang_node *gang_yaml_documents(const struct gang_yaml *yaml)
{
    return yaml->nodes[0];
}

void gang_yaml_destroy(struct gang_yaml *yaml)
{
    if (!yaml)
        return;
    for (size_t i = 0; i < yaml->count; i++) {
        free(yaml->nodes[i]->text);
        free(yaml->nodes[i]->items);
        free(yaml->nodes[i]);
    }
    free(yaml->nodes);
    free(yaml);
}
