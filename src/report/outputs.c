#include "report/outputs.h"

#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "engine/type.h"
#include "journal/snapshots.h"
#include "spec/output_patterns.h"

void gang_outputs_describe(const struct gang_run *run, struct gang_buffer *out)
{
    int64_t files = 0, bytes = 0;
    const char *owner = NULL; /* the first task that has some */
    bool default_has_some = false;
    const char *task, *path;
    json_t *manifest, *entry;
    json_object_foreach(run->outputs, task, manifest) {
        const json_t *status = json_object_get(run->tasks, task);
        json_object_foreach(manifest, path, entry) {
            if (gang_is_snapshot(path))
                continue;
            default_has_some = default_has_some || gang_json_int_or(status, "rank", -1) == 0 ||
                               gang_text_starts(task, "trial:");
            owner = owner ?: task;
            files++;
            bytes += gang_json_integer(entry, "bytes");
        }
    }
    if (files == 0)
        return;
    gang_buffer_print(out, "; kept %s (%s), which `gangline outputs %s%s%s -o DIR` fetches",
                      gang_count_label(files, "file").text, gang_size_label(bytes).text,
                      gang_json_text(run->status, "id"), default_has_some ? "" : " ",
                      default_has_some ? "" : owner);
}

static bool matches_any(const struct gang_run *run, const char *pattern)
{
    const char *task, *path;
    json_t *manifest, *entry;
    json_object_foreach(run->outputs, task, manifest)
        json_object_foreach(manifest, path, entry)
            if (gang_output_pattern_matches(pattern, path))
                return true;
    return false;
}

void gang_outputs_warn_of_unmatched(const struct gang_run *run)
{
    const struct gang_engine_type *engine = gang_engine_find(gang_json_text(run->job, "engine"));
    if (!engine || engine->traits.is_local || json_object_size(run->reused) ||
        !gang_text_is(gang_json_text(run->status, "state"), "succeeded"))
        return;
    const json_t *patterns = json_object_get(run->job, "outputs");
    for (size_t i = 0; i < json_array_size(patterns); i++)
        if (!matches_any(run, gang_json_text_at(patterns, i)))
            gang_say("warning: outputs: no file that was kept matches \"%s\"",
                     gang_json_text_at(patterns, i));
}
