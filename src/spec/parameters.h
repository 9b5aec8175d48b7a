/* Putting a trial's values into its command, so that no shell runs one as code.
 *
 * A plain value, such as 0.1 or data/a.csv, goes in as it is. Any other reaches a shell's script as
 * an argument, which the script's first statement moves to a variable; so its text is never part of
 * the script, and it survives sudo and `env -i`. Where no variable can stand, it is refused. */
#pragma once

#include "base/error.h"

#include <jansson.h>
#include <stdbool.h>

/* A command's words, with a GANG_MARK_VALUE for each placeholder of a trial's. */
struct gang_marked_command {
    char **words;
    size_t count;
    json_t *keys; /* an array, with the key of each mark in turn */
    bool expands; /* the agent will expand $(NAME) and $$ in it, as Kubernetes does */
};

void gang_marked_command_free(struct gang_marked_command *command);

/* The name of the variable that holds a key's value, which the caller frees. */
char *gang_parameter_variable(const char *key);

/* Refuses a sweep in which some trial's value could not be kept as text. */
int gang_parameters_check(const struct gang_marked_command *command, const json_t *trials,
                          struct gang_error *error);

/* A new array of the words to execute. `values` are a trial's by key, or NULL for none. */
json_t *gang_parameters_fill(const struct gang_marked_command *command, const json_t *values);
