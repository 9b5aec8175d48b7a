#include "spec/variable_references.h"

#include "base/buffer.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"

#include <string.h>

json_t *gang_expand_references(const char *text, const json_t *variables, json_t *unknown)
{
    GANG_AUTO_BUFFER struct gang_buffer out = {0};
    while (*text && out.size <= GANG_LONGEST_WORD) {
        const char *close = gang_text_starts(text, "$(") ? strchr(text, ')') : NULL;
        if (!close) {
            gang_buffer_append(&out, text, 1);
            text += gang_text_starts(text, "$$") ? 2 : 1;
            continue;
        }
        GANG_AUTO_FREE char *name = gang_format("%.*s", (int)(close - text - 2), text + 2);
        const char *value = json_string_value(json_object_get(variables, name));
        gang_buffer_print(&out, value ? "%s" : "$(%s)", value ? value : name);
        if (!value && unknown)
            json_object_set(unknown, name, json_true());
        text = close + 1;
    }
    return gang_json_string(gang_buffer_text(&out));
}
