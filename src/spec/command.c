#include "spec/command.h"

#include "base/folded_json.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "spec/parameters.h"
#include "spec/shell.h"
#include "spec/sweep.h"

#include <string.h>

enum kind {
    ROLE,
    INDEX,
    RANK,
    PORT,
    HOSTS,
    KINDS,
    TRIAL_KEY
};

static const char *const openings[KINDS] = {"{role}", "{index}", "{rank}", "{port}", "{hosts:"};

/* The words that /bin/sh takes for its own. */
static const char shell_words[] =
    ". alias bg break case cd command continue declare echo eval exec exit export false fg for "
    "function getopts hash if jobs kill let local printf pwd read readonly return set shift source "
    "test time times trap true type ulimit umask unalias unset until wait while";

struct placeholder {
    enum kind kind;
    const char *start;
    const char *end;
    bool is_escaped; /* it stands in a second pair of braces, which `start` and `end` include */
};

/* The kind of the braces from `open` to `close`; KINDS if they are the user's own. */
static enum kind find_kind(const char *open, const char *close, const json_t *words)
{
    if (json_object_getn(words, open + 1, (size_t)(close - open - 1)))
        return TRIAL_KEY;
    int kind = 0;
    while (kind < KINDS && !gang_text_starts(open, openings[kind]))
        kind++;
    return (enum kind)kind;
}

/* Finds the next placeholder in `text`, after found->end if that is set. */
static bool next_placeholder(const char *text, const json_t *words, struct placeholder *found)
{
    const char *rest = found->end ? found->end : text;
    for (const char *at = rest; (at = strchr(at, '{')); at++) {
        const char *close = at + 1 + strcspn(at + 1, "{}");
        if (*close != '}' || (at > text && at[-1] == '$'))
            continue;
        enum kind kind = find_kind(at, close, words);
        if (kind == KINDS)
            continue;
        bool is_doubled = at > rest && at[-1] == '{' && close[1] == '}';
        bool is_escaped = is_doubled && !(at - 1 > text && at[-2] == '$');
        *found = (struct placeholder){kind, at - is_escaped, close + 1 + is_escaped, is_escaped};
        return true;
    }
    return false;
}

/* The word at `index`, or NULL past the last. A command for a shell is one word. */
static const char *word_at(const json_t *command, size_t index)
{
    if (json_is_string(command))
        return index == 0 ? json_string_value(command) : NULL;
    return json_string_value(json_array_get(command, index));
}

/* The key of a TRIAL_KEY, or the role of HOSTS, as a new string. */
static json_t *name_in(const struct placeholder *found)
{
    const char *name = found->start + strlen(found->kind == HOSTS ? openings[HOSTS] : "{");
    return json_stringn(name, (size_t)(found->end - 1 - name));
}

bool gang_command_keeps_word(const struct gang_job *job, const struct gang_role *role,
                             const char *word)
{
    if (!role->keeps_scripts || !strpbrk(word, " \t\n'();$"))
        return false;
    for (struct placeholder found = {0}; next_placeholder(word, NULL, &found);) {
        json_auto_t *name = name_in(&found);
        if (found.kind == HOSTS && gang_job_find_role(job, json_string_value(name)) >= 0)
            return false;
    }
    return true;
}

/* As next_placeholder, but it passes over those that stay as they are written. */
static bool next_to_fill(const struct gang_job *job, const char *text, bool is_kept,
                         const json_t *words, struct placeholder *found)
{
    while (!job->is_literal && next_placeholder(text, words, found))
        if (!is_kept || (found->kind == TRIAL_KEY && !found->is_escaped))
            return true;
    return false;
}

static void put_blank(struct gang_buffer *out, const struct gang_job *job,
                      const struct placeholder *found, const struct gang_blanks *blanks)
{
    const int numbers[KINDS] = {
        [INDEX] = blanks->index, [RANK] = blanks->rank, [PORT] = blanks->port};
    json_auto_t *name = name_in(found);
    if (found->kind == ROLE)
        gang_buffer_print(out, "%s", blanks->role);
    else if (found->kind != HOSTS)
        gang_buffer_print(out, "%d", numbers[found->kind]);
    else if (blanks->hosts)
        gang_buffer_print(out, "%s",
                          blanks->hosts[gang_job_find_role(job, json_string_value(name))]);
}

static void add_word(struct gang_marked_command *command, const char *word)
{
    command->words = gang_grow(command->words, command->count, sizeof *command->words);
    command->words[command->count++] = gang_format("%s", word);
}

/* Fills in all but a trial's values, and leaves a mark for each of those. */
static struct gang_marked_command mark(const struct gang_job *job, const json_t *command,
                                       const struct gang_blanks *blanks)
{
    const struct gang_role *role = &job->roles[gang_job_find_role(job, blanks->role)];
    struct gang_marked_command marked = {.keys = json_array(), .expands = role->expands};
    if (json_is_string(command)) {
        add_word(&marked, "/bin/sh");
        add_word(&marked, "-c");
    }
    const char *word;
    for (size_t i = 0; (word = word_at(command, i)); i++) {
        GANG_AUTO_BUFFER struct gang_buffer out = {0};
        const char *rest = word;
        bool is_kept = gang_command_keeps_word(job, role, word);
        for (struct placeholder found = {0};
             next_to_fill(job, word, is_kept, blanks->words, &found); rest = found.end) {
            gang_buffer_append(&out, rest, (size_t)(found.start - rest));
            if (found.is_escaped) {
                gang_buffer_append(&out, found.start + 1, (size_t)(found.end - found.start - 2));
            } else if (found.kind == TRIAL_KEY) {
                gang_buffer_print(&out, GANG_MARK_VALUE);
                json_array_append_new(marked.keys, name_in(&found));
            } else {
                put_blank(&out, job, &found, blanks);
            }
        }
        gang_buffer_print(&out, "%s", rest);
        add_word(&marked, gang_buffer_text(&out));
    }
    return marked;
}

#define AUTO_MARKED __attribute__((cleanup(gang_marked_command_free)))

static int check_placeholder(const struct gang_job *job, const struct gang_role *role,
                             const struct placeholder *found, struct gang_error *error)
{
    if (found->kind == RANK && role->service)
        return gang_fail(error, "the %s is a service, which has no {rank}; use {index}",
                         role->name);
    json_auto_t *name = name_in(found);
    if (found->kind != HOSTS || gang_job_find_role(job, json_string_value(name)) >= 0)
        return 0;
    struct gang_list roles = {0};
    for (int other = 0; other < job->role_count; other++)
        gang_list_add(&roles, "%s", job->roles[other].name);
    return gang_fail(error, "{hosts:%.80s} names no role of this job; use one of: %s",
                     json_string_value(name), gang_list_text(&roles));
}

int gang_command_check(const struct gang_job *job, const struct gang_role *role,
                       struct gang_error *error)
{
    const json_t *trials = job->sweep ? job->sweep->trials : NULL;
    json_auto_t *first = gang_json_unfold(trials, 0);
    const json_t *words = json_object_get(first, "words");
    const char *word;
    for (size_t i = 0; (word = word_at(role->program.command, i)); i++) {
        bool is_kept = gang_command_keeps_word(job, role, word);
        for (struct placeholder found = {0}; next_to_fill(job, word, is_kept, words, &found);)
            if (!found.is_escaped && check_placeholder(job, role, &found, error) < 0)
                return -1;
    }
    if (!words)
        return 0;
    AUTO_MARKED struct gang_marked_command marked =
        mark(job, role->program.command, &(struct gang_blanks){role->name, .words = words});
    return gang_parameters_check(&marked, trials, error);
}

bool gang_command_has_key(const json_t *command, const char *key)
{
    json_auto_t *words = json_pack("{ss}", key, "");
    GANG_AUTO_FREE char *variable = gang_parameter_variable(key);
    const char *word;
    for (size_t i = 0; (word = word_at(command, i)); i++) {
        if (strstr(word, variable))
            return true;
        for (struct placeholder found = {0}; next_placeholder(word, words, &found);)
            if (found.kind == TRIAL_KEY && !found.is_escaped)
                return true;
    }
    return false;
}

json_t *gang_command_fill(const struct gang_job *job, const json_t *command,
                          const struct gang_blanks *blanks)
{
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)blanks->words, key, value) {
        GANG_AUTO_FREE char *variable = gang_parameter_variable(key);
        json_object_set(blanks->env, variable, value);
    }
    AUTO_MARKED struct gang_marked_command marked = mark(job, command, blanks);
    return gang_parameters_fill(&marked, blanks->words);
}

char *gang_command_program(const json_t *command)
{
    const char *first = word_at(command, 0);
    if (!json_is_string(command))
        return !first || strchr(first, '{') ? NULL : gang_format("%s", first);

    first += strspn(first, " \t\n");
    int length = (int)strspn(first, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                    "0123456789_-./");
    GANG_AUTO_FREE char *word = gang_format("%.*s", length, first);
    bool plain =
        length > 0 && strchr(" \t\n", first[length]) && !gang_text_is_among(word, shell_words);
    /* "a || b" may mean to do without a, and "a () { ... }" defines it. */
    if (!plain || strstr(first, "||") || first[(size_t)length + strspn(first + length, " ")] == '(')
        return NULL;
    return gang_format("%.*s", length, first);
}

void gang_command_print(struct gang_buffer *out, const json_t *command)
{
    if (json_is_string(command)) {
        gang_buffer_print(out, "%s", json_string_value(command));
        return;
    }
    const char *word;
    for (size_t i = 0; (word = word_at(command, i)); i++) {
        gang_buffer_append(out, " ", i > 0);
        gang_text_quote(out, word);
    }
}
