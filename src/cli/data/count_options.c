/* From the flags and paths of `gangline count` to a reader spec. */
#include "cli/data/count.h"

#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"
#include "data/reader_spec.h"
#include "fs/table.h"

#include <string.h>

/* Those of enum gang_data_format, and then those of tables that PyArrow reads. */
static const char *const formats[] = {"detect", "lines", "csv",        "tfrecord", "parquet",
                                      "orc",    "arrow", "json_lines", NULL};

const char *gang_count_table_format(const char *given)
{
    for (int i = GANG_DATA_TFRECORD + 1; given && formats[i]; i++)
        if (strcasecmp(given, formats[i]) == 0)
            return formats[i];
    return NULL;
}

static int read_choice(const struct gang_arguments *arguments, const char *name,
                       const char *const *choices, struct gang_error *error)
{
    const char *text = gang_option_value(arguments, name);
    struct gang_list known = {0};
    for (int i = 0; choices[i]; i++) {
        if (!text || strcasecmp(text, choices[i]) == 0)
            return i;
        gang_list_add(&known, "%s", choices[i]);
    }
    return gang_fail(error, "%s: \"%s\" is not one of %s", name, text, gang_list_text(&known));
}

static int add_paths(json_t *paths, const struct gang_arguments *arguments, bool are_for_others,
                     struct gang_error *error)
{
    GANG_AUTO_FREE char *here = getcwd(NULL, 0);
    for (int i = 0; i < arguments->operand_count; i++) {
        const char *given = arguments->operands[i];
        const struct gang_fs *fs = gang_fs_of(given, error);
        if (!fs)
            return gang_fail_in(error, "%s", given);
        bool is_relative = fs == &gang_local_fs && gang_fs_local_path(given)[0] != '/';
        GANG_AUTO_FREE char *path =
            gang_must(gang_fs_join(are_for_others && is_relative && here ? here : "", given));
        if (json_array_append_new(paths, json_string(path)) < 0)
            return gang_fail(error, "%s: a path must be UTF-8; give its folder, or a pattern",
                             given);
    }
    return 0;
}

static int add_layout(json_t *spec, const struct gang_arguments *arguments,
                      struct gang_error *error)
{
    static const char *const flags[] = {"--decimal", "--quote", "--escape", "--comment"};
    static const char *const answers[] = {"detect", "yes", "no", NULL};
    int header = read_choice(arguments, "--header", answers, error), skipped;
    if (header < 0 || gang_option_number(arguments, "--skip-lines", &skipped, error) < 0)
        return -1;
    json_auto_t *layout = json_object();
    if (header)
        json_object_set_new(layout, "header", json_integer(header));
    if (skipped > 0)
        json_object_set_new(layout, "skip_lines", json_integer(skipped));
    const char *separator = gang_option_value(arguments, "--separator");
    if (separator)
        json_object_set_new(layout, "long_separator",
                            gang_json_string(gang_text_is(separator, "\\t") ? "\t" : separator));
    for (size_t i = 0; i < GANG_COUNT(flags); i++) {
        const char *text = gang_option_value(arguments, flags[i]);
        if (!text)
            continue;
        bool is_none = strcasecmp(text, "none") == 0;
        if (!is_none && strlen(text) != 1)
            return gang_fail(error, "%s: \"%s\" is not one character", flags[i], text);
        json_object_set_new(layout, flags[i] + strlen("--"),
                            json_integer(is_none ? GANG_NO_CHARACTER : (uint8_t)*text));
    }
    if (json_object_size(layout) && gang_json_integer(spec, "format") != GANG_DATA_CSV)
        return gang_fail(error, "the options for how a table is written go with --format csv");
    return json_object_update(spec, layout);
}

char *gang_count_make_spec(const struct gang_arguments *arguments, bool is_for_others,
                           struct gang_error *error)
{
    static const char *const splits[] = {"guess", "scan", NULL};
    const char *limit_text = gang_option_value(arguments, "--record-limit");
    json_auto_t *paths = json_array();
    int format, split, threads;
    int64_t limit = 0;
    if ((format = read_choice(arguments, "--format", formats, error)) < 0 ||
        (split = read_choice(arguments, "--split", splits, error)) < 0 ||
        gang_option_number(arguments, "--threads", &threads, error) < 0 ||
        add_paths(paths, arguments, is_for_others, error) < 0)
        return NULL;
    if (limit_text && !gang_size_parse(limit_text, &limit)) {
        gang_fail(error, "--record-limit: \"%s\" is not a size; write 256m or 1g", limit_text);
        return NULL;
    }
    json_auto_t *spec =
        json_pack("{sO si sb si sI so}", "paths", paths, "format", format, "split_by_scan", split,
                  "threads", GANG_MAX(threads, 0), "record_limit", (json_int_t)limit, "encoding",
                  gang_json_string(gang_option_value(arguments, "--encoding")));
    json_object_set_new(spec, "only_counts", json_true());
    json_object_set_new(spec, "advises_flags", json_true());
    if (add_layout(spec, arguments, error) < 0)
        return NULL;
    return gang_must(json_dumps(spec, JSON_COMPACT));
}
