#include "spec/output_patterns.h"

#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"

#include <fnmatch.h>

/* Leaves out what says nothing, as in "./ckpt/". Returns why the pattern is no use, or NULL. */
static const char *normalize(const char *pattern, struct gang_buffer *out)
{
    if (*pattern == '/' || *pattern == '~' || strstr(pattern, "://"))
        return "write a path from the task's folder";
    if (strstr(pattern, "**"))
        return "** has no meaning here; name a folder, to keep all that is in it";
    GANG_AUTO_FREE char *parts = gang_format("%s", pattern);
    for (char *rest = parts; rest;) {
        const char *part = strsep(&rest, "/");
        if (gang_text_is(part, ".."))
            return "only files inside the task's folder can be kept";
        if (*part && !gang_text_is(part, "."))
            gang_buffer_print(out, "%s%s", out->size ? "/" : "", part);
    }
    if (!*pattern)
        return "write a path, or [] to keep nothing";
    if (!out->size)
        gang_buffer_print(out, "*");
    return NULL;
}

int gang_read_output_patterns(struct gang_cursor *cursor, const struct gang_field *field,
                              const struct gang_node *node, void *target)
{
    json_t **patterns = target;
    json_auto_t *written = json_array();
    if (gang_read_list(cursor, field, node, &written) < 0)
        return -1;
    if (!*patterns)
        *patterns = json_array();
    if (cursor->origin == GANG_FROM_FLAG && gang_text_is(node->text, "[]"))
        return json_array_clear(*patterns);
    for (size_t i = 0; i < json_array_size(written); i++) {
        GANG_AUTO_BUFFER struct gang_buffer pattern = {0};
        const char *fault = normalize(gang_json_text_at(written, i), &pattern);
        if (fault)
            return gang_cursor_fail(cursor, node, "\"%s\": %s", gang_json_text_at(written, i),
                                    fault);
        json_array_append_new(*patterns, json_string(gang_buffer_text(&pattern)));
    }
    return 0;
}

bool gang_output_pattern_matches(const char *pattern, const char *path)
{
    return fnmatch(pattern, path, FNM_PATHNAME | FNM_LEADING_DIR) == 0;
}

bool gang_output_pattern_enters(const char *pattern, const char *path)
{
    /* Cut the pattern to as many parts as the path has. */
    const char *end = strchrnul(pattern, '/');
    for (const char *slash = strchr(path, '/'); slash && *end; slash = strchr(slash + 1, '/'))
        end = strchrnul(end + 1, '/');
    GANG_AUTO_FREE char *start = gang_format("%.*s", (int)(end - pattern), pattern);
    return gang_output_pattern_matches(start, path);
}
