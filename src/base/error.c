#include "base/error.h"

#include "base/text.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Puts stars over the bytes from `begin` to `end`. */
static void hide(char *begin, const char *end)
{
    if (begin < end)
        memset(begin, '*', (size_t)(end - begin));
}

/* A URL's password and query may be credentials, and errors go into logs and journals. */
static void hide_credentials(char *text)
{
    static const char ends[] = " \t\n\"'";
    for (char *url = text; (url = strstr(url, "://"));) {
        url += strlen("://");
        char *end = url + strcspn(url, ends), *password = gang_url_find_password(url, end);
        char *query = memchr(url, '?', (size_t)(end - url));
        if (password)
            hide(password, memrchr(url, '@', (size_t)(end - url)));
        if (query && memchr(query, '=', (size_t)(end - query)))
            hide(query + 1, end - (end[-1] == ':'));
    }
}

int gang_fail_as(struct gang_error *error, enum gang_error_code code, const char *format, ...)
{
    struct gang_error fresh = {.code = code};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fresh.text, sizeof fresh.text, format, arguments);
    va_end(arguments);
    hide_credentials(fresh.text);
    *error = fresh;
    return -1;
}

int gang_fail_in(struct gang_error *error, const char *format, ...)
{
    char place[sizeof error->text];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(place, sizeof place, format, arguments);
    va_end(arguments);
    return gang_fail_as(error, error->code, "%s: %s", place, error->text);
}

int gang_fail_errno(struct gang_error *error, const char *format, ...)
{
    int cause = errno;
    char text[sizeof error->text];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return gang_fail(error, "%s: %s", text, strerror(cause));
}

void gang_say(const char *format, ...)
{
    char text[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "gangline: %s\n", text);
}
