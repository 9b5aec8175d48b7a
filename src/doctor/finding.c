#include "doctor/finding.h"

#include "base/json.h"
#include "base/memory.h"

#include <stdarg.h>

GANG_PRINTF(1, 0) static json_t *format_text(const char *format, va_list arguments)
{
    GANG_AUTO_FREE char *text = NULL;
    return gang_json_string(gang_must(vasprintf(&text, format, arguments) < 0 ? NULL : text));
}

json_t *gang_finding_add(json_t *findings, const char *code, bool is_serious, const char *format,
                         ...)
{
    va_list arguments;
    va_start(arguments, format);
    json_t *finding = json_pack("{ss sb so s[] ss}", "code", code, "serious", is_serious, "message",
                                format_text(format, arguments), "evidence", "fix", "");
    va_end(arguments);
    json_array_append_new(findings, finding);
    return finding;
}

void gang_finding_cite(json_t *finding, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    json_array_append_new(json_object_get(finding, "evidence"), format_text(format, arguments));
    va_end(arguments);
}

void gang_finding_fix(json_t *finding, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    json_object_set_new(finding, "fix", format_text(format, arguments));
    va_end(arguments);
}

bool gang_findings_have(const json_t *findings, const char *code)
{
    for (size_t i = 0; i < json_array_size(findings); i++)
        if (gang_text_is(gang_json_text(json_array_get(findings, i), "code"), code))
            return true;
    return false;
}

const struct gang_vitals *gang_find_worst(const struct gang_run_stats *stats,
                                          double (*score)(const struct gang_vitals *),
                                          struct gang_list *names)
{
    const struct gang_vitals *worst = NULL;
    double highest = 0;
    GANG_EACH_TASK(stats, vitals) {
        double own = score(vitals);
        if (own > 0)
            gang_list_add(names, "%s", vitals->name);
        if (own > highest) {
            worst = vitals;
            highest = own;
        }
    }
    return worst;
}

struct gang_place gang_vitals_place(const struct gang_vitals *vitals)
{
    struct gang_place place;
    snprintf(place.text, sizeof place.text, "%s on %s", vitals->name,
             gang_json_text(vitals->task, "host"));
    return place;
}

struct gang_label gang_seconds_label(double seconds)
{
    return gang_duration_label((int64_t)(GANG_MIN(seconds, 1e9) + 0.5) * 1000);
}
