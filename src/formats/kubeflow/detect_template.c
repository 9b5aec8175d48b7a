#include "formats/kubeflow/detect_template.h"

#include "base/memory.h"

#include <string.h>

enum {
    LONGEST_PLACEHOLDER = 80
};

/* The length of the placeholder at `start`, as far as it is worth showing. */
static size_t measure(const char *start, const char *closing)
{
    const char *end = strstr(start, closing);
    size_t length = end ? (size_t)(end - start) + strlen(closing) : strlen(start);
    length = GANG_MIN(length, strcspn(start, "\r\n"));
    return GANG_MIN(length, (size_t)LONGEST_PLACEHOLDER);
}

static int fail(const char *start, const char *closing, struct gang_error *error)
{
    return gang_fail(
        error,
        "%.*s is a template's placeholder; fill it in, as `helm template` or `envsubst` does",
        (int)measure(start, closing), start);
}

/* A script may have {{ of its own, but not with Helm's objects in it. */
static const char *find_helm_placeholder(const char *text)
{
    static const char *const signs[] = {".Values", ".Release", ".Chart", "include \"",
                                        "template \""};
    for (; (text = strstr(text, "{{")); text++)
        for (size_t i = 0; i < GANG_COUNT(signs); i++)
            if (memmem(text, measure(text, "}}"), signs[i], strlen(signs[i])))
                return text;
    return NULL;
}

int gang_unfilled_check(const char *text, bool is_name, struct gang_error *error)
{
    static const struct {
        const char *opening, *closing;
    } brackets[] = {{"{{", "}}"}, {"${", "}"}, {"$(", ")"}, {"<", ">"}, {"$", "/"}};
    const char *start = find_helm_placeholder(text);
    if (start)
        return fail(start, "}}", error);
    for (size_t i = 0; is_name && i < GANG_COUNT(brackets); i++) {
        start = strstr(text, brackets[i].opening);
        if (start)
            return fail(start, brackets[i].closing, error);
    }
    return 0;
}

void gang_unfilled_explain_syntax(const struct gang_cursor *cursor, const char *text)
{
    const char *start = find_helm_placeholder(text);
    if (!start && cursor->error->code == GANG_ERROR_DATA)
        start = strstr(text, "{{");
    if (!start)
        return;
    int line = 1;
    for (; text < start; text++)
        line += *text == '\n';
    fail(start, "}}", cursor->error);
    gang_fail_in(cursor->error, "%s:%d", cursor->source, line);
}
