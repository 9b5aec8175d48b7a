/* A role's command, and the placeholders in it: {role}, {index}, {rank}, {port} and {hosts:ROLE}.
 * A trial also has one for each of its keys, which wins over those. {{index}} gives the text
 * "{index}". Any other braces, and ${...}, are the user's own. */
#pragma once

#include "base/buffer.h"
#include "spec/job.h"

struct gang_blanks {
    const char *role;
    int index;
    int rank;
    int port;
    char *const *hosts;  /* "host:port,..." for each of the job's roles, in their order */
    const json_t *words; /* a trial's, by key; or NULL */
    json_t *env;         /* gets a variable for each of those */
};

/* Refuses a placeholder that could not be filled in for this role, or for one of the trials. */
int gang_command_check(const struct gang_job *job, const struct gang_role *role,
                       struct gang_error *error);

/* Whether the command has {key}, or names the variable of a trial's key. */
bool gang_command_has_key(const json_t *command, const char *key);

/* Whether a word is an inline script of a role with `keeps_scripts`, in which only a trial's keys
 * are filled in. It is one if it has white space, or punctuation that a flag or a path would not.
 * But a script with {hosts:ROLE} in it was written for Gangline, and is not kept. */
bool gang_command_keeps_word(const struct gang_job *job, const struct gang_role *role,
                             const char *word);

/* A new array of the words to execute. */
json_t *gang_command_fill(const struct gang_job *job, const json_t *command,
                          const struct gang_blanks *blanks);

/* The program that the command starts, which the caller frees; NULL if only running it can tell. */
char *gang_command_program(const json_t *command);

/* Appends the command as one would type it. */
void gang_command_print(struct gang_buffer *out, const json_t *command);
