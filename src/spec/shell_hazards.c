#include "spec/shell_hazards.h"

#include "base/memory.h"
#include "base/text.h"

#include <string.h>

/* Builtins that take a variable's name, in which bash evaluates a subscript. */
static const char naming_builtins[] =
    "declare typeset local readonly read unset let mapfile readarray getopts wait compgen";

/* Variables whose values bash expands or evaluates. */
static const char evaluated_variables[] =
    "BASH_ENV ENV PS0 PS1 PS4 PROMPT_COMMAND RANDOM SRANDOM SECONDS OPTIND HISTCMD";

bool gang_shell_opens_command(const char *word)
{
    return gang_text_is_among(word, "! { if then elif else while until do time command builtin");
}

/* A word as it is written, but for its quotes and a leading ./; the caller frees it. */
static char *name_file(const struct gang_shell_word *word)
{
    GANG_AUTO_BUFFER struct gang_buffer name = {0};
    for (const char *at = word->start; at < word->end; at++)
        gang_buffer_append(&name, at, !strchr("'\"", *at));
    const char *text = gang_buffer_text(&name);
    return gang_format("%s", text + (gang_text_starts(text, "./") ? strlen("./") : 0));
}

void gang_shell_note_written(struct gang_shell_history *history, const struct gang_shell_word *file)
{
    GANG_AUTO_FREE char *name = name_file(file);
    json_object_set_nocheck(history->written, name, json_true());
}

static bool is_assignment(const char *word)
{
    const char *after_name = word + strspn(word, GANG_SHELL_NAME_LETTERS);
    return after_name > word && (strspn(after_name, "=[") || gang_text_starts(after_name, "+="));
}

/* Whether a word assigns to an element, as a[i]=1 does, or to a variable that bash evaluates. */
static bool assigns_evaluated(const char *word)
{
    size_t length = strspn(word, GANG_SHELL_NAME_LETTERS);
    if (word[length] == '[')
        return strstr(word, "]=") || strstr(word, "]+=");
    GANG_AUTO_FREE char *name = gang_format("%.*s", (int)length, word);
    return is_assignment(word) && gang_text_is_among(name, evaluated_variables);
}

/* Whether bash may evaluate a subscript, or a number, in some word of this command. */
static bool evaluates(struct gang_shell_history *history, char *const *words, size_t count,
                      size_t program)
{
    const char *name = program < count ? words[program] : "";
    history->has_conditional = history->has_conditional || gang_text_is(name, "[[");
    if (gang_text_is_among(name, naming_builtins))
        return true;
    /* The word in the place of printf's format could turn out to be its -v. */
    if (gang_text_is(name, "printf") && program + 1 < count &&
        strspn(words[program + 1], GANG_MARK_VALUE GANG_MARK_EXPANSION))
        return true;
    bool v_takes_name = history->has_conditional || gang_text_is_among(name, "[ test printf");
    for (size_t i = 0; i < count; i++) {
        if (assigns_evaluated(words[i]) || (v_takes_name && gang_text_starts(words[i], "-v")))
            return true;
        if (history->has_conditional && gang_text_is_among(words[i], "-eq -ne -lt -le -gt -ge"))
            return true;
    }
    return false;
}

static size_t find_program(char *const *words, size_t count)
{
    size_t i = 0;
    while (i < count) {
        bool is_descriptor = *words[i] && !words[i][strspn(words[i], "0123456789")];
        if (gang_text_is(words[i], "function"))
            i += 2;
        else if (gang_shell_opens_command(words[i]) || is_assignment(words[i]) || is_descriptor ||
                 (*words[i] == '-' && *words[0] != '-'))
            i++;
        else
            return i;
    }
    return count;
}

static bool stores_shell(const char *word)
{
    if (!is_assignment(word) || !strchr(word, '='))
        return false;
    const char *value = strchr(word, '=') + 1;
    GANG_AUTO_FREE char *first = gang_format("%.*s", (int)strcspn(value, " "), value);
    return gang_text_is(first, "eval") || gang_shell_is_shell(first);
}

/* Whether a command takes all of its arguments as code. */
static bool is_eval(const struct gang_shell_history *history, const char *program)
{
    return gang_text_is_among(program, "eval trap alias") ||
           (history->has_stored_shell && gang_text_starts(program, GANG_MARK_EXPANSION));
}

/* Whether a command runs a file that the script has written, as in `echo ... >go.sh; sh go.sh`. */
static bool runs_written(const struct gang_shell_history *history,
                         const struct gang_shell_word *as_written, size_t count, char *const *words,
                         size_t program)
{
    bool is_run = true;
    for (size_t i = program; i < count; i++) {
        GANG_AUTO_FREE char *name = name_file(&as_written[i]);
        if (is_run && json_object_get(history->written, name))
            return true;
        is_run = gang_shell_is_shell(words[i]) || gang_text_is_among(words[i], ". source exec") ||
                 (is_run && *words[i] == '-');
    }
    return false;
}

void gang_shell_find_hazards(struct gang_shell_script *script, struct gang_shell_history *history,
                             struct gang_shell_word *words, size_t count, bool *is_code)
{
    GANG_AUTO_FREE char **texts = gang_allocate(count + 1, sizeof *texts);
    for (size_t i = 0; i < count; i++)
        texts[i] = (char *)gang_buffer_text(&words[i].text);
    size_t program = find_program(texts, count);
    if (evaluates(history, texts, count, program))
        script->evaluates_data = true;

    GANG_AUTO_FREE enum gang_word_use *uses = gang_allocate(count + 1, sizeof *uses);
    bool runs_input = gang_shell_classify_words(texts + program, count - program, uses + program);
    if (runs_input || runs_written(history, words, count, texts, program))
        script->runs_data = true;
    for (size_t i = 0; i < count; i++) {
        if (stores_shell(texts[i]))
            history->has_stored_shell = true;
        bool is_evaluated = i > program && is_eval(history, texts[program]);
        is_code[i] = uses[i] != GANG_WORD_DATA || is_evaluated;
    }
}
