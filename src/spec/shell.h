/* What a shell will make of a command: which of its words are code, and how each place in a script
 * is quoted. This lets a sweep's values reach a script as text; see spec/parameters.h.
 *
 * The texts here hold marks for what is known only when they run. No mark occurs in UTF-8. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#define GANG_MARK_VALUE "\xff"     /* a trial's value */
#define GANG_MARK_EXPANSION "\xfe" /* what $name, $(command) and their like give */
#define GANG_MARK_PIPE "\xfd"      /* the file that <(command) gives */

/* shell_command.c */

enum gang_word_use {
    GANG_WORD_DATA,
    GANG_WORD_SCRIPT, /* a POSIX shell gets it, just as it is, as the script of its -c */
    GANG_WORD_CODE,   /* it is, or may be, read as shell code in some other way */
};

/* Whether a word names a shell, or a program that starts one. */
bool gang_shell_is_shell(const char *word);

/* Fills `uses`, one for each of a command's words. Returns whether the command may also read shell
 * code from its input. */
bool gang_shell_classify_words(char *const *words, size_t count, enum gang_word_use *uses);

/* shell_script.c */

enum gang_shell_context {
    /* A variable cannot stand in these, or its text would be run. */
    GANG_IN_UNKNOWN,
    GANG_IN_CODE,
    GANG_IN_ARITHMETIC,
    GANG_IN_QUOTED_DOCUMENT,
    /* In these it can. */
    GANG_IN_WORD,
    GANG_IN_DOUBLE_QUOTES, /* or in a here-document that expands variables */
    GANG_IN_SINGLE_QUOTES,
};

struct gang_shell_script {
    unsigned char *contexts; /* by offset: an enum gang_shell_context for each GANG_MARK_VALUE */
    json_t *delimiters;      /* of its here-documents, as the keys of an object */
    /* Either can run a value that stands anywhere, since we do not follow a value about. */
    bool runs_data;      /* as `eval "$x"` and `... | sh` do */
    bool evaluates_data; /* as bash's `$((x))` does, which runs any $(...) in a subscript in x */
};

void gang_shell_script_read(struct gang_shell_script *script, const char *text);
void gang_shell_script_free(struct gang_shell_script *script);
