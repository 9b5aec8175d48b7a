#include "spec/parameters.h"

#include "base/folded_json.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "spec/shell.h"

#include <ctype.h>
#include <string.h>

#define PLAIN_LETTERS GANG_PLAIN_LETTERS "/:+@%=,"

static const char reserved_words[] = "case coproc do done elif else esac fi for function if in "
                                     "select then time until while";

/* Where one placeholder stands. */
struct place {
    bool is_in_code; /* or else in a word that a program gets as it is */
    enum gang_shell_context context;
    bool follows_name; /* as in $folder{key}, where plain text would lengthen the name */
};

/* What a command's shells will do with its placeholders. */
struct analysis {
    struct place *places; /* one for each mark */
    size_t script;        /* the index of the word that is a shell's script, or 0 */
    bool runs_data, evaluates_data;
    json_t *delimiters;
};

static void analysis_free(struct analysis *analysis)
{
    free(analysis->places);
    json_decref(analysis->delimiters);
}

#define AUTO_ANALYSIS __attribute__((cleanup(analysis_free)))

void gang_marked_command_free(struct gang_marked_command *command)
{
    for (size_t i = 0; i < command->count; i++)
        free(command->words[i]);
    free(command->words);
    json_decref(command->keys);
}

char *gang_parameter_variable(const char *key)
{
    char *name = gang_format("GANGLINE_PARAM_%s", key);
    for (char *letter = name; *letter; letter++)
        if (!isalnum((unsigned char)*letter))
            *letter = '_';
    return name;
}

/* The word as its program will get it, which the caller frees. */
static char *as_run(const struct gang_marked_command *command, size_t index)
{
    char *word = gang_format("%s", command->words[index]), *end = word;
    for (const char *next = word; *next; next++) {
        next += command->expands && gang_text_starts(next, "$$");
        *end++ = *next;
    }
    *end = '\0';
    return word;
}

static bool follows_name(const char *script, const char *mark)
{
    const char *start = mark;
    while (start > script && (isalnum((unsigned char)start[-1]) || start[-1] == '_'))
        start--;
    return start > script && start[-1] == '$';
}

/* Fills in the places of one word's marks, and returns the next place. */
static struct place *analyse_word(struct analysis *analysis, const char *word,
                                  enum gang_word_use use, struct place *place)
{
    struct gang_shell_script script;
    gang_shell_script_read(&script, use == GANG_WORD_DATA ? "" : word);
    analysis->runs_data = analysis->runs_data || script.runs_data;
    analysis->evaluates_data = analysis->evaluates_data || script.evaluates_data;
    json_object_update(analysis->delimiters, script.delimiters);
    for (const char *mark = word; (mark = strchr(mark, *GANG_MARK_VALUE)); mark++, place++) {
        if (use == GANG_WORD_CODE)
            *place = (struct place){true, GANG_IN_CODE};
        if (use == GANG_WORD_SCRIPT)
            *place = (struct place){true, script.contexts[mark - word], follows_name(word, mark)};
    }
    gang_shell_script_free(&script);
    return place;
}

static struct analysis analyse(const struct gang_marked_command *command)
{
    struct analysis analysis = {
        gang_allocate(json_array_size(command->keys), sizeof *analysis.places),
        .delimiters = json_object()};
    if (json_array_size(command->keys) == 0)
        return analysis;
    GANG_AUTO_FREE enum gang_word_use *uses = gang_allocate(command->count, sizeof *uses);
    gang_shell_classify_words(command->words, command->count, uses);
    struct place *place = analysis.places;
    for (size_t i = 0; i < command->count; i++) {
        GANG_AUTO_FREE char *word = as_run(command, i);
        place = analyse_word(&analysis, word, uses[i], place);
        if (uses[i] == GANG_WORD_SCRIPT)
            analysis.script = i;
    }
    return analysis;
}

/* Whether any number of shells would read the value as the same single word. */
static bool is_plain(const struct analysis *analysis, const char *value)
{
    return *value && !value[strspn(value, PLAIN_LETTERS)] &&
           !json_object_get(analysis->delimiters, value);
}

static bool takes_variable(const struct place *place)
{
    return place->is_in_code &&
           (place->context == GANG_IN_WORD || place->context == GANG_IN_DOUBLE_QUOTES ||
            place->context == GANG_IN_SINGLE_QUOTES);
}

static bool goes_by_variable(const struct analysis *analysis, const struct place *place,
                             const char *value)
{
    /* Even a plain one could be an assignment, part of {a,b}, or a keyword. */
    return takes_variable(place) &&
           (!is_plain(analysis, value) || strpbrk(value, "=,") ||
            gang_text_is_among(value, reserved_words) || place->follows_name);
}

/* Why a value cannot stand in a place, or NULL if it can. */
static const char *find_danger(const struct analysis *analysis, const struct place *place,
                               const char *value)
{
    if (is_plain(analysis, value))
        return NULL;
    if (place->is_in_code && place->context == GANG_IN_CODE)
        return "it stands in text that goes on to another shell, or to eval";
    if (place->is_in_code && place->context == GANG_IN_ARITHMETIC)
        return "it stands in arithmetic";
    if (place->is_in_code && place->context == GANG_IN_QUOTED_DOCUMENT)
        return "it stands in a here-document that expands no variables";
    if (place->is_in_code && place->context == GANG_IN_UNKNOWN)
        return "its quoting is not certain there";
    if (analysis->runs_data)
        return "the script runs a variable, its input or a file of its own making as code";
    if (analysis->evaluates_data && strpbrk(value, "$`"))
        return "the script has arithmetic or subscripts, in which bash runs a variable's $(...)";
    return NULL;
}

static int check_variables(json_t *values, struct gang_error *error)
{
    json_auto_t *owners = json_object();
    const char *key;
    const json_t *value;
    json_object_foreach(values, key, value) {
        GANG_AUTO_FREE char *name = gang_parameter_variable(key);
        if (json_object_get(owners, name))
            return gang_fail(error, "the keys %s and %s would share the variable %s; rename one",
                             gang_json_text(owners, name), key, name);
        json_object_set_new(owners, name, json_string(key));
    }
    return 0;
}

static int refuse(const char *key, const json_t *value, const char *danger,
                  struct gang_error *error)
{
    GANG_AUTO_FREE char *name = gang_parameter_variable(key);
    GANG_AUTO_FREE char *shown = gang_must(json_dumps(value, JSON_ENCODE_ANY | JSON_ENSURE_ASCII));
    return gang_fail(error,
                     "{%s} cannot be kept as text when it is %.80s, since %s; take it out, and "
                     "read the variable %s where the value is used: in a shell, as \"$%s\"",
                     key, shown, danger, name, name);
}

int gang_parameters_check(const struct gang_marked_command *command, const json_t *trials,
                          struct gang_error *error)
{
    json_auto_t *first = gang_json_unfold(trials, 0);
    if (check_variables(json_object_get(first, "words"), error) < 0)
        return -1;
    AUTO_ANALYSIS struct analysis analysis = analyse(command);
    json_auto_t *checked = json_object(); /* each key once for each kind of place */
    for (size_t mark = 0; mark < json_array_size(command->keys); mark++) {
        const char *key = gang_json_text_at(command->keys, mark);
        const struct place *place = &analysis.places[mark];
        GANG_AUTO_FREE char *kind = gang_format("%d %d %s", place->is_in_code, place->context, key);
        if (json_object_get(checked, kind))
            continue;
        json_object_set(checked, kind, json_true());
        for (size_t i = 0; i < json_array_size(trials); i++) {
            json_auto_t *trial = gang_json_unfold(trials, i);
            const json_t *values = json_object_get(trial, "words");
            const char *danger = find_danger(&analysis, place, gang_json_text(values, key));
            if (danger)
                return refuse(key, json_object_get(values, key), danger, error);
        }
    }
    return 0;
}

static void put_text(struct gang_buffer *out, const char *value, bool expands)
{
    for (; *value; value++) {
        gang_buffer_append(out, "$", expands && *value == '$');
        gang_buffer_append(out, value, 1);
    }
}

static void put_variable(struct gang_buffer *out, const char *name, enum gang_shell_context context)
{
    if (context == GANG_IN_DOUBLE_QUOTES)
        gang_buffer_print(out, "${%s}", name);
    else if (context == GANG_IN_SINGLE_QUOTES)
        gang_buffer_print(out, "'\"${%s}\"'", name);
    else
        gang_buffer_print(out, "\"${%s}\"", name);
}

/* Gives the script its `passed` values as its first arguments, which it takes off again at once. */
static void pass_values(json_t *words, size_t script, json_t *passed, bool expands)
{
    GANG_AUTO_BUFFER struct gang_buffer text = {0};
    size_t next = script + 2;
    if (json_array_size(words) < next) /* the script's $0 comes first */
        json_array_append_new(words, json_string("sh"));
    const char *name;
    const json_t *value;
    json_object_foreach(passed, name, value) {
        GANG_AUTO_BUFFER struct gang_buffer word = {0};
        put_text(&word, json_string_value(value), expands);
        json_array_insert_new(words, next++, json_string(gang_buffer_text(&word)));
        gang_buffer_print(&text, "export %s=\"$1\"; shift; ", name);
    }
    gang_buffer_print(&text, "%s", gang_json_text_at(words, script));
    json_array_set_new(words, script, json_string(gang_buffer_text(&text)));
}

json_t *gang_parameters_fill(const struct gang_marked_command *command, const json_t *values)
{
    AUTO_ANALYSIS struct analysis analysis = analyse(command);
    json_auto_t *passed = json_object();
    json_t *words = json_array();
    size_t mark = 0;
    for (size_t i = 0; i < command->count; i++) {
        GANG_AUTO_BUFFER struct gang_buffer out = {0};
        for (const char *at = command->words[i]; *at; at++) {
            if (*at != *GANG_MARK_VALUE) {
                gang_buffer_append(&out, at, 1);
                continue;
            }
            const struct place *place = &analysis.places[mark];
            const char *key = gang_json_text_at(command->keys, mark++);
            if (!goes_by_variable(&analysis, place, gang_json_text(values, key))) {
                put_text(&out, gang_json_text(values, key), command->expands);
                continue;
            }
            GANG_AUTO_FREE char *name = gang_parameter_variable(key);
            json_object_set(passed, name, json_object_get(values, key));
            put_variable(&out, name, place->context);
        }
        json_array_append_new(words, json_string(gang_buffer_text(&out)));
    }
    if (json_object_size(passed))
        pass_values(words, analysis.script, passed, command->expands);
    return words;
}
