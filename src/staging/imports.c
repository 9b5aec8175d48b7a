#include "staging/imports.h"

#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define BLANKS " \t"
#define STATEMENT_ENDS "\r\n:;"
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

enum {
    LARGEST_PACKAGE_DATA = 1 << 20
};

struct scan {
    const char *next, *end; /* of the source */
    char *names;            /* where the next name goes */
};

static bool is_at(const struct scan *scan, const char *characters)
{
    return scan->next < scan->end && *scan->next && strchr(characters, *scan->next);
}

static void skip(struct scan *scan, const char *characters)
{
    while (is_at(scan, characters))
        scan->next++;
}

/* Moves past `text`, if that comes next. */
static bool take(struct scan *scan, const char *text)
{
    size_t length = strlen(text);
    if ((size_t)(scan->end - scan->next) < length || memcmp(scan->next, text, length) != 0)
        return false;
    scan->next += length;
    return true;
}

/* The keyword or the comma before a name pays for the space after it, so the names always fit. */
static void take_name(struct scan *scan)
{
    skip(scan, BLANKS);
    if (!is_at(scan, NAME_LETTERS))
        return;
    while (is_at(scan, NAME_LETTERS))
        *scan->names++ = *scan->next++;
    *scan->names++ = ' ';
}

/* The statement may be "from a import b" or "import a.b as c, d". */
static void scan_statement(struct scan *scan)
{
    skip(scan, BLANKS);
    if (take(scan, "from")) {
        if (is_at(scan, BLANKS))
            take_name(scan);
    } else if (take(scan, "import") && is_at(scan, BLANKS)) {
        do {
            take_name(scan);
            skip(scan, NAME_LETTERS BLANKS ".");
        } while (take(scan, ","));
    }
}

void gang_imports_scan(const char *source, size_t size, char *names)
{
    struct scan scan = {source, source + size, names};
    take(&scan, BYTE_ORDER_MARK);
    while (scan.next < scan.end) {
        scan_statement(&scan);
        while (scan.next < scan.end && !is_at(&scan, STATEMENT_ENDS))
            scan.next++;
        skip(&scan, STATEMENT_ENDS);
    }
    *scan.names = '\0';
}

static bool has_suffix(const char *name, const char *suffix)
{
    const char *dot = strrchr(name, '.');
    return dot && strcmp(dot, suffix) == 0;
}

enum gang_package_file gang_imports_classify(const char *name, int64_t size, bool has_init)
{
    if (has_suffix(name, ".so"))
        return GANG_PACKAGE_FILE_COMPILED;
    if (has_suffix(name, ".py"))
        return GANG_PACKAGE_FILE_TRAVELS;
    bool is_hidden = strstr(name, "/.") != NULL;
    if (has_init && !is_hidden && size <= LARGEST_PACKAGE_DATA)
        return GANG_PACKAGE_FILE_TRAVELS;
    return GANG_PACKAGE_FILE_STAYS;
}
