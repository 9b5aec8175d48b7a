#include "staging/scripts.h"

#include "base/file.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "staging/files.h"
#include "staging/imports.h"
#include "staging/manifest.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

enum {
    LARGEST_SCRIPT = 16 << 20,
};

struct search {
    json_t *files;
    json_t *seen; /* the modules, each as a path without its suffix */
    struct gang_error *error;
    bool finds_all;          /* as gang_scripts_find does */
    const char *python_path; /* or NULL */
    int depth;               /* of shell scripts that name others */
};

char *gang_scripts_inner_name(const char *path)
{
    GANG_AUTO_BUFFER struct gang_buffer name = {0};
    GANG_AUTO_FREE char *parts = gang_format("%s", path);
    char *rest;
    for (char *part = strtok_r(parts, "/", &rest); part; part = strtok_r(NULL, "/", &rest)) {
        if (gang_text_is(part, ".."))
            return NULL;
        if (!gang_text_is(part, "."))
            gang_buffer_print(&name, "%s%s", name.size ? "/" : "", part);
    }
    return *path == '/' ? NULL : gang_format("%s", gang_buffer_text(&name));
}

static bool ends_with(const char *text, const char *end)
{
    return strlen(text) > strlen(end) && gang_text_is(text + strlen(text) - strlen(end), end);
}

static int64_t size_of_file(const char *path)
{
    struct stat facts;
    return stat(path, &facts) == 0 && S_ISREG(facts.st_mode) ? facts.st_size : -1;
}

static int add_module(struct search *search, const char *folder, const char *text);

/* `folder` is where its imports are looked for: empty, or with a slash at its end. */
static int add_source(struct search *search, const char *folder, const char *name)
{
    GANG_AUTO_BUFFER struct gang_buffer text = {0};
    if (gang_staging_add(search->files, name, name, search->error) < 0)
        return -1;
    if (!ends_with(name, ".py") || gang_file_read(name, LARGEST_SCRIPT, &text) < 0)
        return 0;
    GANG_AUTO_FREE char *modules = gang_allocate(text.size + 1, 1);
    gang_imports_scan(gang_buffer_text(&text), text.size, modules);
    char *rest;
    for (char *module = strtok_r(modules, " ", &rest); module; module = strtok_r(NULL, " ", &rest))
        if (add_module(search, folder, module) < 0)
            return -1;
    return 0;
}

/* `is_regular` says that it has an __init__.py. */
static int add_package(struct search *search, const char *folder, const char *path, bool is_regular)
{
    json_auto_t *inside = json_object();
    if (gang_staging_add(inside, path, path, search->error) < 0)
        return is_regular ? -1 : 0;
    const char *name;
    const json_t *source;
    json_object_foreach(inside, name, source)
        if (gang_imports_classify(name, 0, is_regular) == GANG_PACKAGE_FILE_COMPILED)
            return 0;
    json_object_foreach(inside, name, source) {
        enum gang_package_file kind = gang_imports_classify(name, size_of_file(name), is_regular);
        if (kind == GANG_PACKAGE_FILE_TRAVELS && add_source(search, folder, name) < 0)
            return -1;
    }
    return 0;
}

/* `text` starts with the module's name. */
static int add_module_from(struct search *search, const char *folder, const char *text)
{
    int length = (int)strspn(text, NAME_LETTERS);
    GANG_AUTO_FREE char *path = gang_format("%s%.*s", folder, length, text);
    if (!length || json_object_get(search->seen, path) || gang_text_is(basename(path), "gangline"))
        return 0;
    json_object_set(search->seen, path, json_true());
    GANG_AUTO_FREE char *start = gang_format("%s/__init__.py", path);
    GANG_AUTO_FREE char *file = gang_format("%s.py", path);
    bool is_regular = size_of_file(start) >= 0;
    if (!is_regular && size_of_file(file) >= 0)
        return add_source(search, folder, file);
    return size_of_file(path) < 0 ? add_package(search, folder, path, is_regular) : 0;
}

static int add_module(struct search *search, const char *folder, const char *text)
{
    if (add_module_from(search, folder, text) < 0)
        return -1;
    GANG_AUTO_FREE char *list = gang_format("%s", search->python_path ? search->python_path : "");
    char *rest;
    for (char *entry = strtok_r(list, ":", &rest); entry; entry = strtok_r(NULL, ":", &rest)) {
        GANG_AUTO_FREE char *other = gang_format("%s/", entry);
        bool is_installed = strstr(other, "/site-packages/") || strstr(other, "/dist-packages/");
        if (!is_installed && add_module_from(search, other, text) < 0)
            return -1;
    }
    return 0;
}

static bool has_script_suffix(const struct search *search, const char *name)
{
    const char *dot = strrchr(name, '.');
    if (!dot || dot == name)
        return false;
    return gang_text_is_among(
        dot + 1, search->finds_all ? "py sh bash R r jl js lua pl rb ipynb jar" : "py sh");
}

/* Whether the file starts as a script does, or with `or_binary` as an executable does. */
static bool starts_as_program(const char *path, bool or_binary)
{
    char start[sizeof "\177ELF"] = "";
    GANG_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && read(fd, start, sizeof start - 1) > 0 &&
           (gang_text_starts(start, "#!") || (or_binary && gang_text_is(start, "\177ELF")));
}

static int add_named(struct search *search, char *text);

static int add_script(struct search *search, const char *word)
{
    word += gang_text_starts(word, "$PWD/") ? strlen("$PWD/") : 0;
    GANG_AUTO_FREE char *name = gang_scripts_inner_name(word);
    if (!name && search->finds_all)
        name = gang_format("%s", word);
    if (!name)
        return 0;
    bool has_suffix = has_script_suffix(search, name);
    if (size_of_file(name) < 0) {
        /* A word with a placeholder or a blank is looked at again, when filled in or split. */
        if (search->finds_all && has_suffix && !search->depth && !strpbrk(name, "{" GANG_WORD_ENDS))
            json_object_set(search->files, name, json_null());
        return 0;
    }
    /* An executable elsewhere, such as Python itself, counts as installed. */
    if (!has_suffix && !(search->finds_all && starts_as_program(name, *name != '/')))
        return 0;
    bool names_others = ends_with(name, ".sh") || ends_with(name, ".bash") ||
                        (!has_suffix && starts_as_program(name, false));
    if (names_others && json_object_get(search->files, name))
        return 0;
    GANG_AUTO_FREE char *folder = gang_format("%.*s", (int)(basename(name) - name), name);
    GANG_AUTO_BUFFER struct gang_buffer text = {0};
    if (add_source(search, folder, name) < 0)
        return -1;
    if (!names_others || gang_file_read(name, LARGEST_SCRIPT, &text) < 0)
        return 0;
    search->depth++;
    int result = add_named(search, (char *)gang_buffer_text(&text));
    search->depth--;
    return result;
}

static int add_named(struct search *search, char *text)
{
    char *rest;
    const char *before = "";
    for (char *word = strtok_r(text, GANG_WORD_ENDS, &rest); word;
         before = word, word = strtok_r(NULL, GANG_WORD_ENDS, &rest)) {
        /* The other two are for Python in `-c`, or in a script with no suffix. */
        bool is_module = gang_text_is_among(before, search->finds_all ? "-m import from" : "-m");
        if ((is_module ? add_module(search, "", word) : add_script(search, word)) < 0)
            return -1;
    }
    return 0;
}

static int search_command(struct search search, const json_t *command)
{
    json_auto_t *seen = json_object();
    search.seen = seen;
    GANG_AUTO_BUFFER struct gang_buffer text = {0};
    gang_buffer_print(&text, "%s", json_is_string(command) ? json_string_value(command) : "");
    for (size_t i = 0; i < json_array_size(command); i++) {
        const char *word = gang_json_text_at(command, i);
        if (add_script(&search, word) < 0) /* it may hold spaces */
            return -1;
        if (!json_object_get(search.files, word))
            gang_buffer_print(&text, " %s", word);
    }
    return add_named(&search, (char *)gang_buffer_text(&text));
}

int gang_scripts_add(json_t *files, const json_t *command, struct gang_error *error)
{
    return search_command((struct search){.files = files, .error = error}, command);
}

int gang_scripts_find(json_t *files, const json_t *command, const char *python_path,
                      struct gang_error *error)
{
    return search_command(
        (struct search){
            .files = files, .error = error, .finds_all = true, .python_path = python_path},
        command);
}
