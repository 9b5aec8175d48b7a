/* Judges one simple command of a script: whether it could run a variable's value as code. */
#pragma once

#include "base/buffer.h"
#include "spec/shell.h"

#define GANG_SHELL_NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

struct gang_shell_word {
    struct gang_buffer text; /* without its quotes, and with marks for its expansions */
    const char *start, *end; /* in the script */
    bool has_variable;
};

/* What a script's earlier commands have done that bears on its later ones. */
struct gang_shell_history {
    bool has_conditional;  /* a [[, in which -eq evaluates its operands */
    bool has_stored_shell; /* in a variable, as `run=eval` and `sh="bash -c"` do */
    json_t *written;       /* the files that output has been sent to, as the keys of an object */
};

/* Whether a command may start after this word, as it does after `if` and `then`. */
bool gang_shell_opens_command(const char *word);

/* Notes that the script sends output to this file, which a later command might run. */
void gang_shell_note_written(struct gang_shell_history *history,
                             const struct gang_shell_word *file);

/* Sets the script's `runs_data` and `evaluates_data` if this command does so. Fills `is_code`, for
 * each word, with whether the command reads that word as shell code. */
void gang_shell_find_hazards(struct gang_shell_script *script, struct gang_shell_history *history,
                             struct gang_shell_word *words, size_t count, bool *is_code);
